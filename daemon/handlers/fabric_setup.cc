#include "core/fabric/setup.h"
#include "core/model/fault.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// systemd-networkd leaves a port off until netplan names it. A ConnectX link then takes some seconds to come up.
Result<> raise_ports(const ControlHandle& control) {
  const v1::ClusterStatus status = control.status();
  bool raised = false;
  for (const core::Host& host : core::online_hosts(status)) {
    if (std::ranges::none_of(host.inventory.interfaces(), &v1::Interface::switched_off)) continue;
    v1::Call call;
    call.mutable_raise_ports();
    TRY(at(host.name, AgentCall(control, TRY(control.read(core::find_node, host.name)), call).await(30s)));
    raised = true;
  }
  if (raised) platform::pause({}, 15s);  // No event tells that a port has no cable.
  return {};
}

// A port that has just come up may not have been heard yet. A port whose agent is not root never listens.
void await_listeners(const ControlHandle& control) {
  const auto all_listen = [](const core::Cluster& cluster) {
    return std::ranges::all_of(cluster.hosts(cluster.online_nodes()), [](const core::Host& host) {
      return std::ranges::all_of(core::working_interfaces(host),
                                 [](const v1::Interface* it) { return !core::is_fabric(*it) || it->listens(); });
    });
  };
  const auto deadline = platform::monotonic_time() + 7s;
  for (uint64_t seen = 0; !control.read(all_listen) && platform::monotonic_time() < deadline;)
    control.await_change(seen);
}

Result<> write_netplan(const ControlHandle& control, const v1::FabricSetup::NodeFile& file) {
  v1::Call call;
  call.set_write_netplan(file.text());
  const std::string id = TRY(control.read(core::find_node, file.node()));
  TRY(AgentCall(control, id, call).await(5s));
  control.call([&](State& state) {
    state.record(core::EventType::kFabricSetup, file.node(), file.path() + " is written, and not yet applied",
                 v1::Event::INFO);
  });
  return {};
}

Result<> apply_files(const ControlHandle& control, const core::DoctorInput& before, v1::FabricSetup& setup) {
  std::vector<v1::FabricSetup::NodeFile> due;
  for (v1::FabricSetup::NodeFile& file : *setup.mutable_files()) {
    if (file.unchanged() && file.in_force()) continue;
    due.push_back(file);
    file.set_written(!file.unchanged());
    file.set_applied(true);
    file.set_in_force(true);
  }
  Result<> applied = due.empty() ? Result<>() : apply_netplan(control, due, before);
  if (!applied && !setup.warnings().empty())
    applied.error().remedy += "; `sparkd fabric setup` also has warnings that may tell the cause";
  return applied;
}

}  // namespace

Result<v1::FabricSetup> set_up_fabric(const ControlHandle& control, const v1::SetupRequest& request) {
  control.await_nodes();
  if (request.apply()) TRY(raise_ports(control));
  await_listeners(control);
  const core::DoctorInput input = gather_checkups(control);
  // An offline node's cables would be left out, and its routes ignored.
  for (const v1::NodeStatus& node : input.status.nodes()) {
    if (!node.online())
      return fail("the node is offline", "start its agent, or take it out with `sparkd node remove`", node.name());
  }
  const core::Hosts hosts = core::online_hosts(input.status);
  std::vector<v1::Checkup> checkups;
  for (const core::Host& host : hosts) checkups.push_back(TRY(at(host.name, input.visits.at(host.name).checkup)));
  v1::FabricSetup setup = TRY(core::propose_setup(hosts, checkups));
  if (request.apply()) TRY(apply_files(control, input, setup));
  for (v1::FabricSetup::NodeFile& file : *setup.mutable_files()) {
    if (!request.write() || file.unchanged()) continue;
    const Result<> written = at(file.node(), write_netplan(control, file));
    file.set_written(written.has_value());
    if (!written) *file.mutable_fault() = core::to_fault(written.error());
  }
  return setup;
}

}  // namespace sparkd::daemon
