#pragma once

#include <vector>

#include "core/engine/launch_builder.h"
#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Turns a recipe and the options of a run into a launch, which does not depend on the nodes that it runs on. Pure; any
// thread.
namespace sparkd::core {

struct Resolved {
  v1::Launch launch;
  Strings warnings;
  std::vector<v1::Step> client_hooks;  // Pass each through finish_hook before it runs.
  bool stop_after_hooks = false;
  v1::Serving serving;
  uint32_t replicas = 1;
  Strings build_arguments;                              // For the script that builds the image.
  std::string build_branch;                             // Of spark-vllm-docker, whose script that is then.
  bool job = false;                                     // The command is meant to end.
  std::map<std::string, std::string> unused_overrides;  // Maps each `-o` key that has no effect to the reason.
};

// Applies a run's options to its recipe. `tuned` is the cluster's tuned files, and `node` the machine that the recipe's
// overrides are matched against. With `force_tuned`, the engine reads those files even if the recipe has a folder of
// its own.
Result<Resolved> resolve(const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned, const v1::Inventory& node,
                         bool force_tuned = false);

}  // namespace sparkd::core
