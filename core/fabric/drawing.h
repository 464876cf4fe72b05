#pragma once

#include "core/fabric/network.h"

namespace sparkd::core {

// The nodes that are online, in the order that ranks on all of them would have, from the first by name.
Hosts hosts_in_rank_order(const v1::ClusterStatus& status);

// The cables and what has been measured on them, as text.
std::string draw_fabric(const v1::ClusterStatus& status);

// The figures of a test, and what is wrong with them.
std::string describe(const v1::LinkResult& result);

}  // namespace sparkd::core
