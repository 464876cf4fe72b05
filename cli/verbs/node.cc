#include "cli/connection/find.h"
#include "cli/output/fabric_json.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "cli/waiting.h"
#include "core/health/low_clock.h"
#include "core/model/host.h"
#include "core/report/summary.h"
#include "core/text/sizes.h"

namespace sparkd::cli {
namespace {

Result<> list_nodes(const Arguments& arguments) {
  const v1::ClusterStatus status = TRY(TRY(find_controller()).status());
  if (arguments.json()) {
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
    if (!node.health().guard().trouble().empty())
      warn(fmt::format("the memory guard of {}: {}", node.name(), node.health().guard().trouble()));
  }
  return {};
}

Result<> change(const Arguments& arguments, Result<v1::NodeReply> (Client::*call)(const v1::NodeRequest&) const,
                const char* result) {
  const Client client = TRY(find_controller());
  v1::NodeRequest request;
  request.set_name(arguments.text("NODE"));
  request.set_force(arguments.has("--force"));
  request.set_undo(arguments.has("--undo"));
  const v1::NodeReply reply = TRY((client.*call)(request));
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
  if (arguments.json()) {
    print_json(reply, warnings);
  } else {
    print(fmt::format("{} {}", request.name(), result));
  }
  return {};
}

Result<> drain(const Arguments& arguments) {
  return change(arguments, &Client::drain_node, arguments.has("--undo") ? "takes ranks again" : "is drained");
}

Result<> remove_node(const Arguments& arguments) {
  return change(arguments, &Client::remove_node, "is removed; stop its agent, and delete the agent's state folder");
}

// Until the node has set it, or has said why it cannot.
Result<v1::NodeStatus> await_cap(const Client& client, const v1::ClockRequest& request) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(6);
  v1::NodeStatus node;
  TRY(client.watch([&](const v1::ClusterStatus& status) {
    for (const v1::NodeStatus& it : status.nodes()) {
      if (it.name() == request.node() ||
          (node.name() != request.node() && core::is_called({it.name(), it.inventory()}, request.node())))
        node = it;
    }
    return node.online() && node.health().nvml().clock_cap_mhz() != request.mhz() &&
           std::chrono::steady_clock::now() < deadline;
  }));
  const v1::NvmlSample& nvml = node.health().nvml();
  if (!node.online() || nvml.clock_cap_mhz() == request.mhz()) return node;
  return fail("the setting is stored, but not in force: " +
                  (nvml.clock_cap_trouble().empty() ? nvml.trouble() : nvml.clock_cap_trouble()),
              "run the agent as root, and check that `nvidia-smi` works there", node.name());
}

Result<> clock(const Arguments& arguments) {
  v1::ClockRequest request;
  request.set_node(arguments.text("NODE"));
  if (arguments.text("MHZ") != "none")
    request.set_mhz(TRY(arguments.number("MHZ", core::kLowestClockCap, core::kHighestClockCap)).value_or(0));
  const Client client = TRY(find_controller());
  TRY(client.cap_clock(request));
  const v1::NodeStatus node = TRY(await_cap(client, request));
  if (arguments.json()) {
    print_json_clock(node);
  } else {
    print(fmt::format("The GPU's clock on {} {} {}", request.node(), node.online() ? "is" : "will, once it reports, be",
                      request.mhz() == 0 ? "free" : fmt::format("capped at {} MHz", request.mhz())));
  }
  return {};
}

}  // namespace

Verb node_verb() {
  const Parameter name{"NODE", "", "A node's name or address", Parameter::Count::kRequired};
  Verb verb{"node", "List the nodes, cap one's GPU clock, or take one out of service"};
  verb.verbs = {
      {"list", "List the nodes, with their memory and deployments", {json_flag()}, list_nodes},
      {"clock",
       "Cap a node's GPU clock, now and after every reboot",
       {name, {"MHZ", "", "Such as 2100, or none", Parameter::Count::kRequired}, json_flag()},
       clock,
       "Sparks that switch themselves off under load are reported to stay up at 2000 to 2150 MHz."},
      {"drain",
       "Move a node's deployments to others, and place no more on it",
       {name,
        {"--force", "", "Stop those that cannot be moved"},
        {"--undo", "", "Let it take ranks again"},
        json_flag()},
       drain},
      {"remove",
       "Forget a node that has no ranks, and refuse its certificate",
       {name, {"--force", "", "Even with ranks, if it is offline; their deployments move or stop"}, json_flag()},
       remove_node}};
  return verb;
}

}  // namespace sparkd::cli
