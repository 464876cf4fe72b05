#pragma once

#include <vector>

#include "core/engine/draft.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

struct Resolved {
  v1::Launch launch;
  Strings warnings;
  std::vector<v1::Step> client_hooks;  // For finish_hook.
  bool stop_after_hooks = false;
  v1::Serving serving;
  uint32_t replicas = 1;
};

// Applies a run's options to its recipe. `tuned` is the cluster's tuned files, and `node` the machine that the recipe's
// overrides are matched against.
Result<Resolved> resolve(const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned, const v1::Inventory& node);

}  // namespace sparkd::core
