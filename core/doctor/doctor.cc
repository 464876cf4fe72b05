#include "core/doctor/doctor.h"

#include "core/model/phase.h"

namespace sparkd::core {
namespace {

void check_presence(const DoctorInput& input, const v1::NodeStatus& node, Checks& checks) {
  if (!node.online()) {
    checks.error({"offline", node.name(), node.has_error() ? node.error().cause() : "the node is offline",
                  node.has_heartbeat_age_seconds()
                      ? fmt::format("its last report came {:.0f} s ago", node.heartbeat_age_seconds())
                      : "it has not reported since the controller started",
                  node.has_error() ? node.error().remedy()
                                   : "run `sudo systemctl start sparkd-agent` there, or check its network"});
    return;
  }
  checks.ok("online", node.name(), "online at " + node.inventory().address());
  if (node.version() != input.status.version()) {
    checks.warn({"version", node.name(),
                 fmt::format("its agent is version {}, and the controller {}", node.version(), input.status.version()),
                 "they work together", "when it suits you, run `sparkd upgrade PACKAGE`"});
  }
  const NodeCheckup& visit = input.visits.at(node.name());
  if (!visit.checkup) {
    checks.warn({"unexamined", node.name(), "only part of the checks could be made", visit.checkup.error().cause,
                 visit.checkup.error().remedy});
  }
  if (std::chrono::abs(visit.clock_ahead) > std::chrono::seconds(2)) {
    checks.warn({"clock-skew", node.name(), "its clock is off, which jumbles the ranks' logs and can void certificates",
                 fmt::format("it is {:.1f} s {} the controller's",
                             std::chrono::duration<double>(std::chrono::abs(visit.clock_ahead)).count(),
                             visit.clock_ahead.count() > 0 ? "ahead of" : "behind"),
                 "run `sudo timedatectl set-ntp true` there and on the head"});
  }
  check_node(node, input.checkup_of(node.name()), checks);
  check_conflicts(node, input.checkup_of(node.name()), checks);
}

// Agents that share one machine also share its boot.
void compare_nodes(const DoctorInput& input, Checks& checks) {
  std::map<std::string, Strings> by_driver;
  std::map<std::string, std::map<std::string, std::string>> by_machine_id;  // The inner map is keyed by boot id.
  for (const Host& host : online_hosts(input.status)) {
    const v1::Checkup& checkup = input.checkup_of(host.name);
    if (!checkup.driver().empty()) by_driver[checkup.driver()].push_back(host.name);
    const std::string& boot = host.inventory.boot_id();
    if (!checkup.machine_id_hash().empty())
      by_machine_id[checkup.machine_id_hash()].emplace(boot.empty() ? host.name : boot, host.name);
  }
  Strings drivers;
  for (const auto& [driver, names] : by_driver) drivers.push_back(fmt::format("{} on {}", driver, join(names, ", ")));
  if (drivers.size() > 1) {
    checks.warn({"drivers-differ", "cluster", "the nodes have different GPU drivers", join(drivers, "; "),
                 "run `sudo apt update && sudo apt full-upgrade && sudo reboot` on those that are behind"});
  }
  for (const auto& [id, by_boot] : by_machine_id) {
    Strings names;
    for (const auto& [boot, name] : by_boot) names.push_back(name);
    std::ranges::sort(names);
    if (names.size() < 2) continue;
    checks.warn({"machine-id", "cluster", "nodes are clones, and may be given one address by DHCP",
                 join(names, " and ") + " have the same /etc/machine-id",
                 "on all but one, run `sudo rm -f /etc/machine-id /var/lib/dbus/machine-id && sudo "
                 "systemd-machine-id-setup && sudo reboot`"});
  }
}

void check_workload(const v1::WorkloadStatus& workload, Checks& checks) {
  const std::string& name = workload.name();
  if (workload.nccl_on_sockets()) {
    checks.warn({"nccl-sockets", name, "NCCL uses TCP, which is much slower than RDMA",
                 fmt::format("its plan has {}; `sparkd events {}` tells more", workload.groups(0).network(), name),
                 fmt::format("run `sparkd fabric test {0}`, mend what it finds, then `sparkd restart {0}`", name)});
  }
  if (workload.reason().empty()) return;
  checks.add(
      workload.phase() == v1::Phase::FAILED ? v1::Check::ERROR : v1::Check::WARNING,
      {"deployment", name, workload.reason(), "its phase is " + name_of(workload.phase()),
       workload.fault().remedy().empty() ? fmt::format("run `sparkd why {}`", name) : workload.fault().remedy()});
}

}  // namespace

const v1::Checkup& DoctorInput::checkup_of(const std::string& node) const {
  const auto found = visits.find(node);
  return found != visits.end() && found->second.checkup ? *found->second.checkup : v1::Checkup::default_instance();
}

void Checks::add(v1::Check::Level level, const Finding& finding) {
  if (std::ranges::any_of(all, [&](const v1::Check& it) {
        return it.subject() == finding.subject && it.message() == finding.message && it.evidence() == finding.evidence;
      }))
    return;
  v1::Check& check = all.emplace_back();
  check.set_level(level);
  check.set_id(finding.id);
  check.set_subject(finding.subject);
  check.set_message(finding.message);
  check.set_evidence(finding.evidence);
  check.set_remedy(finding.remedy);
}

std::vector<v1::Check> run_checks(const DoctorInput& input) {
  const v1::ClusterStatus& status = input.status;
  Checks checks;
  checks.ok("controller", "controller", "version " + status.version());
  if (status.held())
    checks.error(
        {"restore", "controller", "a restore is not confirmed", "nothing starts or stops", "run `sparkd restore`"});
  if (status.has_store_error())
    checks.error({"database", "controller", status.store_error().cause(),
                  "nothing starts or restarts; it is at " + status.store_error().place(),
                  status.store_error().remedy()});
  if (status.nodes().empty()) {
    checks.error({"no-nodes", "controller", "no node has joined", "`sparkd node list` is empty",
                  "run `sparkd token`, then `sudo sparkd join TOKEN`"});
  }
  for (const v1::NodeStatus& node : status.nodes()) check_presence(input, node, checks);
  compare_nodes(input, checks);
  check_fabric(input, checks);
  for (const v1::WorkloadStatus& workload : status.workloads()) check_workload(workload, checks);
  return checks.all;
}

}  // namespace sparkd::core
