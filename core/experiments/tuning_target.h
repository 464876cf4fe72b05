#pragma once

#include <string>

#include "core/model/cluster.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// What a recipe's engine would do with a tuned file, and where it can be tuned.
namespace sparkd::core {

// Refuses a launch of which it is plain that it would read none.
Result<> check_tunable(const v1::Launch& launch);

// The files that the engine's log says it has looked for, or else why there is no point in tuning.
Result<Strings> wanted_files(const std::vector<v1::Finding>& findings);
// Whether the log says that the engine has read a file of that name.
bool has_read(const v1::Setup& setup, const std::string& name);

// Shell text that tells the tuning job the model, the parallelism and the quantisation, as they will be served.
Result<std::string> shape_arguments(const v1::Launch& launch);

// Whether the launch gives the engine a folder of its own, and so keeps the cluster's files from it.
bool has_own_folder(const v1::Launch& launch);

// Ids of those that are online, are not drained, and run nothing but the experiment's own jobs. Where some of them have
// a GPU, only those.
Strings idle_nodes(const Cluster& cluster, const v1::Experiment& experiment);

}  // namespace sparkd::core
