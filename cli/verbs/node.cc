#include "cli/progress/waiting.h"
#include "cli/verbs/verbs.h"
#include "core/health/stuck_clock.h"
#include "core/model/host.h"
#include "core/report/summary.h"
#include "core/text/sizes.h"

namespace sparkd::cli {
namespace {

constexpr const char* kWhichNode = "A node's name or address";

struct ClockOptions : JsonOptions {
  Text node = required("NODE", kWhichNode);
  Text mhz = required("MHZ", "Such as 2100, or none");
};

struct DrainOptions : JsonOptions {
  Text node = required("NODE", kWhichNode);
  Flag force = flag("--force", "Stop those that cannot be moved");
  Flag undo = flag("--undo", "Let it take ranks again");
};

struct RemoveNodeOptions : JsonOptions {
  Text node = required("NODE", kWhichNode);
  Flag force = flag("--force", "Even with ranks, if it is offline; their deployments move or stop");
};

Result<> list_nodes(const JsonOptions& options) {
  const v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  if (options.json) {
    print_json_nodes(status);
    return {};
  }
  std::vector<core::Strings> rows{{"NODE", "STATE", "ADDRESS", "AVAILABLE", "FLOOR", "DEPLOYMENTS"}};
  for (const v1::NodeStatus& node : status.nodes()) {
    const auto memory = [&](uint64_t bytes) { return node.online() ? core::memory_text(bytes) : "-"; };
    rows.push_back({node.name(), core::state_of(node), node.inventory().address(),
                    memory(node.health().memory_available_bytes()), memory(node.health().guard().floor_bytes()),
                    core::join(core::deployments_on(status, node.name()), " ")});
  }
  print(table(rows));
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.health().guard().error().empty())
      warn(fmt::format("the memory guard of {}: {}", node.name(), node.health().guard().error()));
  }
  return {};
}

// Waits for the stops and moves that taking a node out of service has begun, and then prints `result`.
Result<> follow_eviction(const Client& client, const v1::NodeReply& reply, bool json, const std::string& result) {
  core::Strings warnings(reply.warnings().begin(), reply.warnings().end());
  const core::Strings stopped(reply.stopped().begin(), reply.stopped().end());
  if (!stopped.empty()) {
    note("Stopping what cannot be moved: " + core::join(stopped, ", "));
    for (const std::string& warning : TRY(await_end(client, stopped))) warnings.push_back(warning);
  }
  for (const std::string& warning : warnings) warn(warning);
  for (const v1::NodeReply::Move& move : reply.moved()) {
    note(fmt::format("Moving {}.", move.workload()));
    v1::IntentReply intent;
    intent.set_attempt(move.attempt());
    const v1::WorkloadStatus moved = TRY(see_start_through(client, move.workload(), intent, false));
    note(fmt::format("{} now serves at {}", moved.name(), moved.endpoint()));
  }
  json ? print_json(reply, warnings) : print(result);
  return {};
}

Result<> drain(const DrainOptions& options) {
  auto request = named<v1::NodeRequest>(options.node);
  request.set_force(options.force);
  request.set_undo(options.undo);
  const Client client = TRY(find_controller());
  return follow_eviction(client, TRY(client.call(&Api::DrainNode, request)), options.json,
                         options.node + (options.undo ? " takes ranks again" : " is drained"));
}

Result<> remove_node(const RemoveNodeOptions& options) {
  auto request = named<v1::NodeRequest>(options.node);
  request.set_force(options.force);
  const Client client = TRY(find_controller());
  return follow_eviction(client, TRY(client.call(&Api::RemoveNode, request)), options.json,
                         options.node + " is removed; stop its agent, and delete the agent's state folder");
}

// Waits until the node has set the cap, or has said why it cannot.
Result<v1::NodeStatus> await_cap(const Client& client, const v1::ClockRequest& request) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(6);
  v1::NodeStatus node;
  TRY(client.watch([&](const v1::ClusterStatus& status) {
    for (const v1::NodeStatus& it : status.nodes()) {
      if (it.name() == request.node() ||
          (node.name() != request.node() && core::has_name({it.name(), it.inventory()}, request.node())))
        node = it;
    }
    return node.online() && node.health().nvml().clock_cap_mhz() != request.mhz() &&
           std::chrono::steady_clock::now() < deadline;
  }));
  const v1::NvmlSample& nvml = node.health().nvml();
  if (!node.online() || nvml.clock_cap_mhz() == request.mhz()) return node;
  return fail("the setting is stored, but not in force: " +
                  (nvml.clock_cap_error().empty() ? nvml.error() : nvml.clock_cap_error()),
              "run the agent as root, and check that `nvidia-smi` works there", node.name());
}

Result<> cap_clock(const ClockOptions& options) {
  v1::ClockRequest request;
  request.set_node(options.node);
  if (options.mhz != "none")
    request.set_mhz(TRY(at("MHZ", parse_number(options.mhz, {core::kMinClockCap, core::kMaxClockCap}))));
  const Client client = TRY(find_controller());
  TRY(client.call(&Api::CapClock, request));
  const v1::NodeStatus node = TRY(await_cap(client, request));
  options.json ? print_json_clock(node)
               : print(fmt::format("The GPU's clock on {} {} {}", request.node(),
                                   node.online() ? "is" : "will, once it reports, be",
                                   request.mhz() == 0 ? "free" : fmt::format("capped at {} MHz", request.mhz())));
  return {};
}

}  // namespace

Verb node_verb() {
  return verb_group("node", "List the nodes, cap one's GPU clock, or take one out of service",
                    {{"list", "List the nodes, with their memory and deployments", list_nodes},
                     {"clock", "Cap a node's GPU clock, now and after every reboot", cap_clock,
                      "Sparks that switch themselves off under load are reported to stay up at 2000 to 2150 MHz."},
                     {"drain", "Move a node's deployments to others, and place no more on it", drain},
                     {"remove", "Forget a node that has no ranks, and refuse its certificate", remove_node}});
}

}  // namespace sparkd::cli
