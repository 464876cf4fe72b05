#include <algorithm>

#include "cli/connection/find.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "core/fabric/network.h"

namespace sparkd::cli {
namespace {

using Findings = std::vector<Finding>;
using Level = Finding::Level;

void examine_node(const v1::NodeStatus& node, const std::string& controller_version, Findings& findings) {
  const v1::Inventory& inventory = node.inventory();
  const auto add = [&](Level level, const std::string& message, const std::string& remedy = "") {
    findings.push_back({level, node.name(), message, remedy});
  };
  if (!node.online()) {
    add(Level::kError, node.has_trouble() ? node.trouble().cause() : "the node is offline",
        node.has_trouble() ? node.trouble().remedy() : "start its agent, or check its network");
    return;
  }
  add(Level::kOk, "online at " + inventory.address());
  if (node.version() != controller_version) {
    add(Level::kWarning,
        fmt::format("its agent is version {}, and the controller {}", node.version(), controller_version),
        "they work together; upgrade the older one when it suits you");
  }
  if (inventory.has_docker_fault()) {
    add(Level::kWarning, inventory.docker_fault().cause(), inventory.docker_fault().remedy());
  } else {
    add(Level::kOk, "Docker " + inventory.docker_version());
  }
  if (inventory.gpus() == 0)
    add(Level::kWarning, "no NVIDIA GPU, so only CPU engines can run",
        "if it has one, check that `nvidia-smi` works there");
  if (inventory.rdma_device_files().empty() &&
      std::ranges::any_of(inventory.interfaces(), &v1::Interface::rdma_active)) {
    add(Level::kError, "it has an RDMA link but no /dev/infiniband, so NCCL cannot use the link",
        "run `sudo modprobe ib_uverbs` there");
  }
}

void examine_network(const v1::ClusterStatus& status, Findings& findings) {
  std::vector<core::Host> hosts;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.online()) hosts.push_back({node.name(), node.inventory()});
  }
  if (hosts.size() < 2) return;
  const Result<core::Network> network = core::derive_network(hosts);
  if (!network) {
    findings.push_back({Level::kError, "network", one_line(network.error()), network.error().remedy});
    return;
  }
  findings.push_back({Level::kOk, "network", "ranks would use " + network->description});
  for (const std::string& warning : network->warnings) findings.push_back({Level::kWarning, "network", warning});
}

Findings examine() {
  const Result<v1::ClusterStatus> status = find_controller().and_then(&Client::status);
  if (!status) return {{Level::kError, "controller", one_line(status.error()), status.error().remedy}};
  Findings findings{{Level::kOk, "controller", "version " + status->version()}};
  if (status->held())
    findings.push_back({Level::kError, "controller", "a restore is not confirmed", "run `sparkd restore`"});
  if (status->nodes().empty())
    findings.push_back(
        {Level::kError, "controller", "no node has joined", "run `sparkd token`, then `sudo sparkd join TOKEN`"});
  for (const v1::NodeStatus& node : status->nodes()) examine_node(node, status->version(), findings);
  examine_network(*status, findings);
  for (const v1::WorkloadStatus& workload : status->workloads()) {
    if (workload.reason().empty()) continue;
    findings.push_back({workload.phase() == "failed" ? Level::kError : Level::kWarning, workload.name(),
                        workload.reason(), workload.fault().remedy()});
  }
  return findings;
}

Result<> doctor(const Arguments& arguments) {
  const Findings findings = examine();
  if (arguments.json()) {
    print_json(findings);
  } else {
    std::vector<core::Strings> rows;
    for (const Finding& finding : findings) {
      rows.push_back({level_name(finding.level), finding.subject, finding.message});
      if (!finding.remedy.empty()) rows.push_back({"", "", "remedy: " + finding.remedy});
    }
    print(table(rows));
  }
  const auto errors = std::ranges::count(findings, Level::kError, &Finding::level);
  if (errors > 0) return fail(core::count_of(errors, "check") + " failed", "follow the remedy given with each");
  return {};
}

}  // namespace

Verb doctor_verb() {
  return {"doctor", "Check the controller, the nodes, Docker and the network", {json_flag()}, doctor};
}

}  // namespace sparkd::cli
