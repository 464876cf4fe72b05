#pragma once

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

// What hooks and mods are told, under sparkrun's names.
namespace sparkd::core {

struct HookSite {
  std::string workload;
  std::string group;
  std::string endpoint;          // The first rank's.
  std::optional<uint32_t> rank;  // None on the client.
  std::string node_address;
};

// What the variables and the tokens call the model's folder and its commit. One that only the node knows starts with $.
std::string model_path_of(const v1::Launch& launch);
std::string model_commit_of(const v1::Launch& launch);
// Empty where there is none.
std::string runtime_cache_of(const v1::Launch& launch);

// The SPARKRUN_* variables, as they are before the start.
std::vector<v1::Variable> hook_variables(const v1::Launch& launch, const HookSite& site);

// A hook that runs after the start, with its last placeholders filled and its variables brought up to date.
v1::Step finish_hook(v1::Step step, const v1::Launch& launch, const HookSite& site);

}  // namespace sparkd::core
