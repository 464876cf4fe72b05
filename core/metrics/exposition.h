#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Parses the metrics that an engine serves, in version 0.0.4 of Prometheus' text format. Pure; any thread.
namespace sparkd::core {

using Labels = std::map<std::string, std::string>;

struct Sample {
  std::string name;
  Labels labels;
  double value = 0;
};

struct Family {
  std::string name;
  std::string type = "untyped";
  std::string help;
  std::vector<Sample> samples;
};

// vLLM's reply has about 60 KB and 500 series.
inline constexpr size_t kMaxExpositionBytes = size_t{2} << 20U;
inline constexpr size_t kMaxSeries = 10'000;
inline constexpr size_t kMaxLabels = 256;

// Returns the families in the order of their names. Timestamps, empty labels, repeats of a series and families with no
// sample are dropped.
Result<std::vector<Family>> parse_exposition(std::string_view text);

}  // namespace sparkd::core
