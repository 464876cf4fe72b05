#include "core/fabric/setup.h"
#include "core/model/fault.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/doctor.h"
#include "daemon/handlers/fabric.h"
#include "daemon/handlers/intents.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

// A port that has just come up may not have been heard yet. One whose agent is not root never listens.
void await_listeners(Controller& controller) {
  const auto all_listen = [&] {
    const core::Cluster& cluster = controller.state.cluster();
    return std::ranges::all_of(cluster.hosts(cluster.online_nodes()), [](const core::Host& host) {
      return std::ranges::all_of(core::working_interfaces(host),
                                 [](const v1::Interface* it) { return !core::is_fabric(*it) || it->listens(); });
    });
  };
  const auto deadline = platform::monotonic_time() + 7s;
  for (uint64_t seen = 0; !controller.loop.call(all_listen) && platform::monotonic_time() < deadline;)
    controller.changes.wait(seen, 250ms);
}

Result<> write_file(Controller& controller, const v1::FabricSetup::NodeFile& file) {
  v1::Call call;
  call.set_write_netplan(file.text());
  const std::string id =
      TRY(controller.loop.call([&] { return core::find_node(controller.state.cluster(), file.node()); }));
  TRY(RemoteCall(controller, id, call).await(5s));
  controller.loop.call([&] {
    controller.state.record(core::EventType::kFabricSetup, file.node(),
                            file.path() + " is written, and not yet applied", v1::Event::INFO);
  });
  return {};
}

}  // namespace

Result<v1::FabricSetup> set_up_fabric(Controller& controller, const v1::SetupRequest& request) {
  controller.await_nodes();
  await_listeners(controller);
  const core::DoctorInput patient = visit_nodes(controller);
  // Its cables would be left out, and its routes not heeded.
  for (const v1::NodeStatus& node : patient.status.nodes()) {
    if (!node.online())
      return fail("the node is offline", "start its agent, or take it out with `sparkd node remove`", node.name());
  }
  const core::Hosts hosts = patient.hosts();
  std::vector<v1::Checkup> checkups;
  for (const core::Host& host : hosts) checkups.push_back(TRY(at(host.name, patient.visits.at(host.name).checkup)));
  v1::FabricSetup setup = TRY(core::propose_setup(hosts, checkups));
  for (v1::FabricSetup::NodeFile& file : *setup.mutable_files()) {
    if (!request.write() || file.unchanged()) continue;
    const Result<> written = at(file.node(), write_file(controller, file));
    file.set_written(written.has_value());
    if (!written) *file.mutable_fault() = core::to_fault(written.error());
  }
  return setup;
}

}  // namespace sparkd::daemon
