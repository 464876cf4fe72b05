#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/model/cluster.h"
#include "platform/result.h"

// Ranks that run although the controller did not start them. Pure; any thread.
namespace sparkd::core {

// Attempts that nodes report and the controller has no record of, as after a restored backup. Each is given as a
// group with no plan, under its workload's name. Only ranks before the phase `before` count.
std::map<std::string, std::vector<v1::Group>> find_orphans(const Cluster& cluster, v1::RankReport::Phase before);

// Refuses a name that has orphans, for the verbs that need to know what runs.
Result<> check_not_orphaned(const Cluster& cluster, const std::string& name);

}  // namespace sparkd::core
