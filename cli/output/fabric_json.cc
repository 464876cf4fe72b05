#include "cli/output/fabric_json.h"

#include "cli/output/json_parts.h"
#include "core/fabric/drawing.h"
#include "core/fabric/link_speed.h"
#include "core/model/fault.h"
#include "core/report/fabric.h"
#include "core/text/ipv4.h"

namespace sparkd::cli {
namespace {

std::string address_json(const v1::Address& address) {
  return core::cidr_text(address.ip(), address.prefix_length());
}

Json link_json(const v1::LinkResult& it) {
  return {{"node", it.node()},
          {"interface", it.interface()},
          {"peer", it.peer()},
          {"peer_interface", it.peer_interface()},
          {"expected_bits_per_second", or_null(it.expected_bits_per_second() > 0, it.expected_bits_per_second())},
          {"tcp_bits_per_second", or_null(it.has_tcp_bits_per_second(), it.tcp_bits_per_second())},
          {"rdma_bits_per_second", or_null(it.has_rdma_bits_per_second(), it.rdma_bits_per_second())},
          {"rdma_latency_seconds", or_null(it.has_rdma_latency_seconds(), it.rdma_latency_seconds())},
          {"slow", core::is_slow(it)},
          {"trouble", it.error()},
          {"note", it.note()},
          {"unix_ms", it.unix_ms()}};
}

Json network_json(const core::Hosts& hosts) {
  const Result<core::Network> network = core::derive_network(hosts);
  if (!network) return {{"refusal", fault_json(core::to_fault(network.error()))}};
  Json ranks = Json::array();
  for (const core::RankNetwork& rank : network->ranks)
    ranks.push_back(
        {{"rank", ranks.size()}, {"node", hosts[ranks.size()].name}, {"address", rank.address}, {"env", rank.env}});
  return {{"refusal", nullptr},
          {"description", network->description},
          {"rdma", network->use.rdma()},
          {"ranks", ranks},
          {"warnings", list_of(network->warnings)}};
}

}  // namespace

void print_json_fabric(const v1::ClusterStatus& status) {
  const core::Hosts hosts = core::hosts_in_rank_order(status);
  Json json = core::cabling_json(hosts);
  for (const char* list : {"offline", "link_tests", "nccl_probes"}) json[list] = Json::array();
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.online()) json["offline"].push_back(node.name());
    for (const v1::LinkResult& result : node.link_results()) json["link_tests"].push_back(link_json(result));
    for (const v1::ProbeRecord& record : node.probes()) json["nccl_probes"].push_back(core::nccl_probe_json(record));
  }
  json["network"] = hosts.empty() ? Json() : network_json(hosts);
  write(json);
}

void print_json(const v1::FabricSetup& setup) {
  const auto assignment_json = [](const v1::FabricSetup::Assignment& it) {
    return Json{{"name", it.interface()},
                {"address", address_json(it.address())},
                {"mtu", it.mtu()},
                {"peers", list_of(it.peers())}};
  };
  const auto file_json = [&](const v1::FabricSetup::NodeFile& it) {
    return Json{{"node", it.node()},
                {"interfaces", list_of(it.assignments(), assignment_json)},
                {"path", it.path()},
                {"netplan", it.text()},
                {"unchanged", it.unchanged()},
                {"written", it.written()},
                {"applied", it.applied()},
                {"in_force", it.in_force()},
                {"failure", fault_json(it.fault())}};
  };
  write({{"nodes", list_of(setup.files(), file_json)}, {"warnings", list_of(setup.warnings())}});
}

void print_json(const FabricTest& test) {
  write({{"passed", test.passed},
         {"links", list_of(test.links, link_json)},
         {"nccl_probe", core::nccl_probe_json(test.probe.value_or(v1::ProbeRecord()))},
         {"nccl_probe_skipped", test.skipped}});
}

void print_json_jobs(const v1::ClusterStatus& status) {
  write({{"jobs", list_of(status.jobs(), core::job_json)}});
}

void print_json_job(const v1::WorkloadStatus& job, const std::string& outputs) {
  Json json = core::job_json(job);
  json["outputs"] = or_null(!outputs.empty(), outputs);
  write(json);
}

void print_json_clock(const v1::NodeStatus& node) {
  write({{"node", node.name()}, {"gpu_clock_cap", core::clock_cap_json(node)}});
}

}  // namespace sparkd::cli
