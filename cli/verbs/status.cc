// `status`, and its short form `ps`.
#include <algorithm>

#include "cli/output/start_text.h"
#include "cli/verbs/verbs.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/model/startup.h"
#include "core/reconcile/jobs.h"
#include "core/report/start_up.h"
#include "core/report/summary.h"
#include "core/text/sizes.h"

namespace sparkd::cli {
namespace {

// Only a start of this length is worth a line in the overview.
constexpr double kLongStartSeconds = 10;

struct StatusOptions : JsonOptions {
  OptionalText name = completed(positional("NAME", "The deployment"));
};

std::string memory_of(const v1::Health& health) {
  constexpr double kGiB = 1U << 30U;
  if (!health.has_memory_total_bytes() || !health.has_memory_available_bytes()) return "-";
  return fmt::format("{:.1f} of {:.1f} GiB", static_cast<double>(health.memory_available_bytes()) / kGiB,
                     static_cast<double>(health.memory_total_bytes()) / kGiB);
}

void print_nodes(const v1::ClusterStatus& status) {
  std::vector<core::Strings> rows{{"NODE", "STATE", "ADDRESS", "GPUS", "MEMORY AVAILABLE", "DOCKER"}};
  for (const v1::NodeStatus& node : status.nodes()) {
    const v1::Inventory& inventory = node.inventory();
    rows.push_back({node.name(), core::state_of(node), or_dash(inventory.address()), std::to_string(inventory.gpus()),
                    memory_of(node.health()), or_dash(inventory.docker_version())});
  }
  print(rows.size() > 1 ? table(rows)
                        : "No node has joined. Run `sparkd token` here, and `sudo sparkd join TOKEN` on each node.");
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.has_error()) print(fmt::format("{}; {}", node.error().cause(), node.error().remedy()));
  }
  if (status.held())
    print("\nRestored from a backup: nothing starts or stops until you have confirmed with `sparkd restore`.");
}

std::string slowest_text(const v1::WorkloadStatus& workload) {
  v1::PhaseTimes slowest;
  *slowest.add_entries() = core::slowest_phase(workload.last_start().whole());
  return fmt::format("{}: {}", phases_text(slowest), core::advice_on_start(workload));
}

void add_start_up(const v1::WorkloadStatus& workload, std::vector<core::Strings>& rows) {
  const v1::GroupStatus& group = workload.groups(0);
  if (group.has_start()) rows.push_back({"  this start", present_phase_text(group)});
  if (workload.has_last_start_seconds()) rows.push_back({"  last start", duration_text(workload.last_start_seconds())});
  if (workload.has_last_start()) {
    rows.push_back({"  its phases", phases_text(workload.last_start().whole())});
    rows.push_back({"  the slowest", slowest_text(workload)});
  }
  if (group.has_loader()) rows.push_back({"  loader", core::describe(group.loader())});
  if (group.has_standby())
    rows.push_back({"  standby", group.standby().state() == v1::Parking::PARKED
                                     ? "parked, with " + core::memory_text(group.standby().memory_bytes())
                                     : "being prepared"});
}

void print_choices(const v1::WorkloadStatus& workload) {
  std::vector<core::Strings> rows{{"  revision", std::to_string(workload.groups(0).revision())}};
  add_start_up(workload, rows);
  const v1::GroupStatus& group = workload.groups(0);
  if (group.ranks_size() > 1) rows.push_back({"  network", group.network()});
  if (group.probe().has_result())
    rows.push_back({group.probe().slow() ? "! NCCL probe" : "  NCCL probe", core::describe(group.probe())});
  for (const v1::Finding& it : core::findings_of(workload.groups(0)))
    rows.push_back({(it.fallback() ? "! " : "  ") + it.subject(), it.value()});
  if (workload.groups(0).revision() > 0) print(table(rows));
}

void print_details(const v1::WorkloadStatus& workload) {
  std::vector<core::Strings> rows;
  for (const v1::RankStatus& rank : workload.groups(0).ranks()) {
    rows.push_back({fmt::format("  rank {} on {}", rank.rank(), rank.node()), core::name_of(rank.phase()),
                    rank.has_error() ? rank.error().cause() : rank.activity()});
  }
  print(fmt::format("\n{}{}", workload.name(), workload.reason().empty() ? "" : ": " + workload.reason()));
  print(table(rows));
  print_choices(workload);
  if (!workload.has_fault()) return;
  Error error = core::to_error(workload.fault());
  error.cause = error.place = "";  // The reason has said both.
  if (const std::string rest = describe(error); !rest.empty()) print(rest.substr(1));
}

void print_access(const v1::ClusterStatus& status) {
  if (status.workloads().empty()) return;
  core::Strings open;
  for (const v1::WorkloadStatus& it : status.workloads()) {
    if (it.open())
      open.push_back(fmt::format("{} (port {})", it.name(), it.endpoint().substr(it.endpoint().rfind(':') + 1)));
  }
  if (!open.empty())
    print(fmt::format("\nOpen to the network, with no key: {}. `sparkd run … --expose cluster` closes it.",
                      core::join(open, ", ")));
  if (!status.gateway_url().empty())
    print(fmt::format("\nEvery model is at {}; see `sparkd gateway`.", status.gateway_url()));
}

std::string deployments_table(const v1::ClusterStatus& status) {
  std::vector<core::Strings> rows{{"DEPLOYMENT", "PHASE", "ENDPOINT", "NODES", "RESTARTS", "MODEL"}};
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    core::Strings nodes;
    for (const v1::RankStatus& rank : workload.groups(0).ranks()) nodes.push_back(rank.node());
    const bool sleeps = workload.serving().on_demand() && workload.phase() == v1::Phase::STOPPED;
    rows.push_back({workload.name(), core::name_of(workload.phase()),
                    sleeps ? "(on demand)" : or_dash(workload.endpoint()), core::join(nodes, ","),
                    std::to_string(workload.restarts()), or_dash(workload.model())});
  }
  return rows.size() > 1 ? table(rows) : "No deployments. Start one with `sparkd run RECIPE`.";
}

void print_workloads(const v1::ClusterStatus& status, bool all_details) {
  print("\n" + deployments_table(status));
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    const bool at_rest =
        workload.reason().empty() && (workload.phase() == v1::Phase::READY || workload.phase() == v1::Phase::STOPPED);
    const auto fallbacks = std::ranges::count_if(core::findings_of(workload.groups(0)), &v1::Finding::fallback);
    if (all_details || !at_rest) {
      print_details(workload);
    } else if (fallbacks > 0) {
      print(fmt::format("\n{0}: its log tells of {1}; see `sparkd status {0}`", workload.name(),
                        core::count_of(fallbacks, "fallback")));
    }
    if (!all_details && at_rest && workload.phase() == v1::Phase::READY &&
        workload.last_start_seconds() >= kLongStartSeconds)
      print(fmt::format("\n{}: the slowest phase of its start was {}", workload.name(), slowest_text(workload)));
    if (workload.nccl_on_sockets())
      print(fmt::format("\n{}: NCCL uses TCP, and not RDMA; run `sparkd doctor`", workload.name()));
  }
  print_access(status);
  if (const auto running = std::ranges::count_if(status.jobs(), [](const auto& it) { return !core::has_ended(it); });
      running > 0 && !all_details)
    print(fmt::format("\n{} under way; see `sparkd job list`", core::count_of(running, "job")));
}

Result<> status(const StatusOptions& options) {
  v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  if (options.name) {
    auto& workloads = *status.mutable_workloads();
    const std::string& name = *options.name;
    core::Strings names;
    std::ranges::transform(workloads, std::back_inserter(names), &v1::WorkloadStatus::name);
    workloads.erase(
        std::remove_if(workloads.begin(), workloads.end(), [&](const auto& it) { return it.name() != name; }),
        workloads.end());
    if (workloads.empty())
      return bad_input(fmt::format("there is no deployment `{}`{}", name, core::did_you_mean(name, names)),
                       "`sparkd status` lists the deployments");
  }
  if (options.json) return print_json_result(status);
  print_nodes(status);
  print_workloads(status, options.name.has_value());
  return {};
}

Result<> list_deployments(const JsonOptions& options) {
  const v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  return print_result(status, options.json, deployments_table(status));
}

}  // namespace

Verb status_verb() {
  return {"status", "Show the nodes and the deployments, or what one's engine chose and why it failed", status};
}

Verb ps_verb() {
  return {"ps", "List the deployments, one on each line", list_deployments};
}

}  // namespace sparkd::cli
