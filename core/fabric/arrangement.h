#pragma once

#include "core/model/host.h"

// Chooses well-connected nodes for a group, and their rank order. Results are indices into `hosts`. Pure; any thread.
namespace sparkd::core {

// Chooses `count` hosts that all reach each other over the fabric, or else form a ring, with RDMA if possible. Earlier
// hosts are preferred, and come first. The result is empty if there is no such group.
std::vector<size_t> choose_cabled(const Hosts& hosts, size_t count);

// Orders a mesh or a ring along its cables from the first host, leaving each host by its first port if possible. Any
// other group keeps its order.
std::vector<size_t> rank_order(const Hosts& hosts);
// Returns whether the hosts form a ring, and are listed in another order.
bool are_out_of_order(const Hosts& hosts);

}  // namespace sparkd::core
