#pragma once

#include "core/fabric/network.h"

// Draws the fabric as text, for `sparkd fabric`. Pure; any thread.
namespace sparkd::core {

// Returns the online nodes in the rank order of a group that uses them all, starting from the first by name.
Hosts hosts_in_rank_order(const v1::ClusterStatus& status);

// Draws the cables, and lists what has been measured on them.
std::string draw_fabric(const v1::ClusterStatus& status);

// Formats the figures of a link test, and what is wrong with them.
std::string describe(const v1::LinkResult& result);

}  // namespace sparkd::core
