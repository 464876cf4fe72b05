#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/metrics/exposition.h"
#include "core/text/text.h"

// What every engine is measured by, whatever it calls its own series.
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

// Where an engine keeps a measure.
struct SeriesRule {
  Measure measure;
  // The first that the engine has is taken, since some versions have a new name and an old. `a+b` needs both.
  Strings sources;
  // Series that differ only in these labels repeat one figure.
  Strings copies;
};

struct Histogram {
  std::map<double, double> buckets;  // Cumulative, by upper bound. The last one is infinity.
  double sum = 0;
};

// What the engine does not report, or reports as nonsense, is left out.
struct Measures {
  std::map<Measure, double> values;
  std::map<Measure, Histogram> histograms;
};

Measures take_measures(const std::vector<Family>& families, const std::vector<SeriesRule>& rules);

}  // namespace sparkd::core
