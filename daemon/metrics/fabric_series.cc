#include "core/fabric/link_speed.h"
#include "daemon/metrics/metrics.h"

namespace sparkd::daemon {
namespace {

void add_link_result(core::Series& series, const v1::LinkResult& it) {
  const core::Labels link{{"node", it.node()}, {"interface", it.interface()}, {"peer", it.peer()}};
  series.add("fabric_test_ok", "1 if the link has passed its last test, and was not slow.", link,
             it.error().empty() && !core::is_slow(it) ? 1 : 0);
  series.add_if(it.has_tcp_bits_per_second(), "fabric_test_tcp_bytes_per_second", "What it carried by TCP.", link,
                it.tcp_bits_per_second() / 8);
  series.add_if(it.has_rdma_bits_per_second(), "fabric_test_rdma_bytes_per_second", "What it carried by RDMA.", link,
                it.rdma_bits_per_second() / 8);
  series.add_if(it.has_rdma_latency_seconds(), "fabric_test_rdma_latency_seconds", "Its latency with RDMA.", link,
                it.rdma_latency_seconds());
}

void add_nccl_probe(core::Series& series, const v1::ProbeRecord& it) {
  const core::Labels labels{{"node", it.nodes(0)}, {"nodes", core::join({it.nodes().begin(), it.nodes().end()}, ",")}};
  const bool passed = it.result().verdict() == v1::NcclResult::PASSED;
  series.add_if(it.result().verdict() != v1::NcclResult::CANNOT_RUN, "nccl_probe_ok",
                "1 if the last NCCL probe on these nodes has passed, and was not slow.", labels, passed && !it.slow());
  series.add_if(passed, "nccl_probe_bus_bytes_per_second", "Its bus bandwidth.", labels,
                it.result().bus_bytes_per_second());
  series.add_if(passed, "nccl_probe_latency_seconds", "The time of a small all-reduce.", labels,
                it.result().latency_seconds());
}

}  // namespace

void add_fabric(core::Series& series, const v1::ClusterStatus& status) {
  core::Hosts hosts;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.online()) continue;
    hosts.push_back({node.name(), node.inventory()});
    for (const v1::LinkResult& result : node.link_results()) add_link_result(series, result);
    for (const v1::ProbeRecord& record : node.probes()) add_nccl_probe(series, record);
  }
  series.add("fabric_info", "The topology of the nodes that are online.", {{"topology", core::shape_of(hosts)}}, 1);
  for (const core::Rail& rail : core::links_to_test(hosts)) {
    series.add("fabric_mtu_mismatch", "1 while large packets cannot pass between the two.",
               {{"node", hosts[rail.near.host].name},
                {"interface", rail.near.interface->name()},
                {"peer", hosts[rail.far.host].name}},
               core::mtu_mismatch(hosts, rail.near, rail.far) ? 1 : 0);
  }
}

}  // namespace sparkd::daemon
