#pragma once

#include "core/fabric/network.h"
#include "core/model/cluster.h"

namespace sparkd::test {

// Returns a cluster of ideal, online Sparks whose ids are their names.
inline core::Cluster cluster_of(size_t count) {
  core::Cluster cluster;
  for (const core::Host& host : core::ideal_sparks(count)) {
    core::NodeView& view = cluster.nodes[host.name];
    view.node.set_id(host.name);
    view.node.set_name(host.name);
    view.online = true;
    *view.report.mutable_inventory() = host.inventory;
  }
  return cluster;
}

inline v1::Launch launch_of(size_t nodes, size_t port = 8000) {
  v1::Launch launch;
  launch.set_engine("vllm");
  launch.set_command("vllm serve m");
  launch.set_node_count(static_cast<uint32_t>(nodes));
  launch.set_port(static_cast<uint32_t>(port));
  return launch;
}

inline void apply(core::Cluster& cluster, const core::Change& change) {
  cluster.workloads[change.workload.name()] = change.workload;
  if (change.workload.groups().empty()) cluster.workloads.erase(change.workload.name());
}

}  // namespace sparkd::test
