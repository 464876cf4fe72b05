#pragma once

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

// The variables and placeholders that hooks and mods get, under sparkrun's names. Pure; any thread.
namespace sparkd::core {

struct HookSite {
  std::string workload;
  std::string group;
  std::string endpoint;          // The first rank's endpoint.
  std::optional<uint32_t> rank;  // Unset for a hook that runs on the client.
  std::string node_address;
};

// Return the model's folder and commit for variables and tokens. A value that only the node knows starts with $.
std::string model_path_of(const v1::Launch& launch);
std::string model_commit_of(const v1::Launch& launch);
// Returns the path of the runtime cache as the rank sees it, or "" if there is none.
std::string runtime_cache_of(const v1::Launch& launch);

// Returns the SPARKRUN_* variables, as they are before the start.
std::vector<v1::Variable> hook_variables(const v1::Launch& launch, const HookSite& site);

// Fills the last placeholders of a hook that runs after the start, and brings its variables up to date.
v1::Step finish_hook(v1::Step step, const v1::Launch& launch, const HookSite& site);

}  // namespace sparkd::core
