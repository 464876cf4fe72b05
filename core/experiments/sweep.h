#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/sizes.h"
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

namespace sparkd::core {

// From texts like KEY=A,B, every combination as KEY=VALUE words. The last key changes fastest, and one that comes again
// adds values. A comma within brackets or quotes separates nothing.
Result<std::vector<Strings>> combine_sweeps(const Strings& sweeps);

inline constexpr uint64_t kMinHeadroom = kGiB;
inline constexpr double kMinGain = 0.1;

// Why the point is not to be tried, by what came of those with a lower concurrency.
std::optional<std::string> reason_to_skip(const v1::Variant& variant, int index, bool stops_at_knee);

}  // namespace sparkd::core
