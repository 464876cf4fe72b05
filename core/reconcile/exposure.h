#pragma once

#include "core/model/cluster.h"

// Who can reach a rank's ports, and at which address. Pure; any thread.
namespace sparkd::core {

// Whether even the engine's API answers only the cluster's machines.
bool is_closed(const Cluster& cluster, const v1::Serving& serving);

// The filter of one rank. There is none for a deployment that has not been run again since 0.1.0.
std::optional<v1::PortFilter> filter_for(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group,
                                         int rank);

// The exposure that is in effect: cluster, lan or gateway.
const char* exposure_of(const Cluster& cluster, const v1::Group& group, const v1::Launch& launch);

// The addresses of the nodes and of the head, for Cluster::addresses.
Strings cluster_addresses(const Cluster& cluster, const Strings& of_head);

// An engine that listens on every address is found at its node's present one. False if the endpoints are as they were.
bool follow_addresses(const Cluster& cluster, v1::Group& group);

}  // namespace sparkd::core
