#pragma once

#include <vector>

#include "core/text.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

inline constexpr uint32_t kMostRanks = 256;

struct Resolved {
  v1::Launch launch;
  Strings warnings;
};

// Applies a run's options to its recipe. `tuned` is the cluster's tuned files.
Result<Resolved> resolve(const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned);

}  // namespace sparkd::core
