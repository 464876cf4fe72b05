#pragma once

#include <string>

#include "core/model/cluster.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Decides whether a launch would read a tuned MoE file, and on which nodes it can be tuned. Pure; any thread.
namespace sparkd::core {

// Refuses a launch that plainly would read no tuned file.
Result<> check_tunable(const v1::Launch& launch);

// Returns the files that the engine's log says it has looked for, or else why tuning would change nothing.
Result<Strings> wanted_files(const std::vector<v1::Finding>& findings);
// Returns whether the log says that the engine has read a file of that name.
bool has_read(const v1::Setup& setup, const std::string& name);

// Returns the flags that tell the tuning job the model, parallelism and quantization, as they will be served.
Result<std::string> shape_arguments(const v1::Launch& launch);

// Returns whether the launch names a tuned folder of its own, which hides the cluster's files from the engine.
bool has_own_folder(const v1::Launch& launch);

// Returns the ids of nodes that are online, not drained, and run only the experiment's own jobs. If any node has a GPU,
// nodes without one are left out.
Strings idle_nodes(const Cluster& cluster, const v1::Experiment& experiment);

}  // namespace sparkd::core
