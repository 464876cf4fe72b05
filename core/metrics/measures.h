#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/metrics/exposition.h"
#include "core/text/text.h"

// Maps each engine's own series to the measures that all engines share. Pure; any thread.
namespace sparkd::core {

enum class Measure : unsigned char {
  kPromptTokens,
  kGenerationTokens,
  kReportedRate,
  kDecodeSteps,
  kRequests,
  kRunning,
  kWaiting,
  kKvUsage,
  kPrefixQueries,
  kPrefixHits,
  kPrefixHitRatio,
  kDraftTokens,
  kAcceptedTokens,
  kAcceptance,
  kPreemptions,
  kFirstToken,
  kBetweenTokens,
};

struct MeasureInfo {
  // Replicas' ratios are averaged, and all else is added.
  enum class Kind : unsigned char { kCounter, kGauge, kRatio, kHistogram };
  Kind kind;
  const char* name;
  const char* help;
};
MeasureInfo describe(Measure measure);

// Names the series in which an engine reports a measure.
struct SeriesRule {
  Measure measure;
  // The first name that the engine has is used, since some versions have both a new and an old one. `a+b` needs both.
  Strings sources;
  // Series that differ only in these labels repeat one figure.
  Strings copies;
};

inline constexpr double kMaxCount = 1e18;  // A larger count in a histogram is taken for nonsense.

struct Histogram {
  std::map<double, double> buckets;  // Cumulative counts by upper bound. The last bound is infinity.
  double sum = 0;
};

// What the engine does not report, or reports as nonsense, is left out.
struct Measures {
  std::map<Measure, double> values;
  std::map<Measure, Histogram> histograms;
};

Measures take_measures(const std::vector<Family>& families, const std::vector<SeriesRule>& rules);

}  // namespace sparkd::core
