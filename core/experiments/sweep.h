#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/text/sizes.h"
#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Expands `--sweep` into variants, and decides when a concurrency sweep stops. Pure; any thread.
namespace sparkd::core {

// Reads texts like KEY=A,B, which were given to `flag`. A repeated key adds values, and a comma within brackets or
// quotes separates nothing.
Result<std::vector<std::pair<std::string, Strings>>> parse_sweeps(const Strings& sweeps, const std::string& flag);
// Expands them into every combination of KEY=VALUE words. The last key changes fastest.
Result<std::vector<Strings>> combine_sweeps(const Strings& sweeps);

inline constexpr uint64_t kMinHeadroom = kGiB;
inline constexpr double kMinGain = 0.1;

// Returns why the point should be skipped, judged from the points with a lower concurrency.
std::optional<std::string> reason_to_skip(const v1::Variant& variant, int index, bool stops_at_knee);

}  // namespace sparkd::core
