#pragma once

#include "core/model/host.h"

// Which nodes make a good group, and in which order. Results are indices into `hosts`.
namespace sparkd::core {

// `count` of the hosts that all reach each other over the fabric, or else make a ring; with RDMA if any do. Earlier
// hosts are preferred, and come first. Empty if there is no such group.
std::vector<size_t> choose_cabled(const Hosts& hosts, size_t count);

// From the first host along the cables of a mesh or a ring, leaving each by its first port where that is possible. Any
// other group keeps its order.
std::vector<size_t> rank_order(const Hosts& hosts);
// Whether they are a ring, and not in its order.
bool are_out_of_order(const Hosts& hosts);

}  // namespace sparkd::core
