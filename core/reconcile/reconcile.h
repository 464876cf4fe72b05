#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"

// The life of a workload's groups: from reports to the next state, and from the state to orders. Pure; any thread.
namespace sparkd::core {

// Moves a workload as far as its nodes' reports allow. Nothing where there is no step to take.
std::optional<Change> reconcile(const v1::Workload& workload, const Cluster& cluster);

// What one node should be doing. Its sequence number is left to the stream that carries it.
v1::DesiredState desired_state(const std::string& node_id, const Cluster& cluster);

}  // namespace sparkd::core
