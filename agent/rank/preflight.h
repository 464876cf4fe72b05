#pragma once

#include <functional>
#include <string>
#include <vector>

#include "agent/host/owner.h"
#include "sparkd/v1/model.pb.h"

// Checks the node before a rank is launched. Tasks call these on their own threads.
namespace sparkd::agent {

// Checks that the mounts' sources exist, except those that a copy of the model will make, and scratch folders. No home
// folder is made for those.
Result<> check_mounts(const v1::RankSpec& spec, const Owner& owner);

// Checks that the node has the folders and the models that the rank needs, and makes the folders that may be made.
// Returns the variables that say where the served model is.
Result<std::vector<v1::Variable>> check_assets(const v1::RankSpec& spec, const Owner& owner,
                                               const std::function<void(const std::string&)>& warn);

// Returns the commit of the rank's model in the node's cache, or nothing if it is not there.
std::string served_commit(const v1::RankSpec& spec, const Owner& owner);

}  // namespace sparkd::agent
