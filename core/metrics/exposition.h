#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "platform/result.h"

// Prometheus' text format, version 0.0.4.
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
inline constexpr size_t kLongestExposition = size_t{2} << 20U;
inline constexpr size_t kMostSeries = 10'000;
inline constexpr size_t kMostLabels = 256;

// Whatever it accepts, Prometheus accepts from the functions below. Timestamps, empty labels, repeats of a series and
// families with no sample are dropped.
Result<std::vector<Family>> parse_exposition(std::string_view text);

// Its HELP and TYPE lines.
std::string family_heading(const Family& family);
std::string sample_line(const Sample& sample);

}  // namespace sparkd::core
