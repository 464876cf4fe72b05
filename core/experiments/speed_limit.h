#pragma once

#include <optional>
#include <string>

#include "core/text/text.h"
#include "sparkd/v1/experiments.pb.h"

// Sets a variant's speed for one stream beside the most that its nodes' memory allows. Pure; any thread.
namespace sparkd::core {

// Each token is one pass over the active weights, which the tensor-parallel ranks read side by side.
struct SpeedLimit {
  double bytes_per_second = 0;  // Of one node.
  bool is_measured = false;     // Otherwise it is from the data sheet.
  uint64_t active_bytes = 0;
  uint32_t ranks = 1;

  double tokens_per_second() const { return bytes_per_second * ranks / static_cast<double>(active_bytes); }
};

// Below this share of the limit, a speed is worth looking into.
inline constexpr double kUsualShare = 0.5;

// Unset if the model's active weights or the nodes' bandwidth are not known.
std::optional<SpeedLimit> speed_limit(const v1::Variant& variant);

struct StreamSpeed {
  double tokens_per_second = 0;
  const v1::Point* point = nullptr;
};
// The highest rate of generation at a concurrency of 1, if any point has one.
std::optional<StreamSpeed> stream_speed(const v1::Variant& variant);

// What sparkd has seen that slows one stream down, each with its remedy.
Strings likely_causes(const v1::Variant& variant, const v1::Point& point);

}  // namespace sparkd::core
