#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"

namespace sparkd::daemon {

Result<> upgrade_node(const ControlHandle& control, const v1::UpgradeRequest& request,
                      const std::function<bool()>& cancelled) {
  using namespace std::chrono_literals;
  control.await_nodes();
  const std::string& name = request.node();
  const std::string id = TRY(control.read(core::find_node, name));
  if (request.has_package()) {
    TRY(at(name, control.read([&](const core::Cluster& cluster) { return check_online(cluster.node(id)); })));
    control.call([&](State& state) {
      state.record(core::EventType::kUpgrade, name, "installing sparkd " + request.version(), v1::Event::INFO);
    });
    v1::Call call;
    *call.mutable_install_package() = request.package();
    const Result<v1::CallReply> reply = at(name, AgentCall(control, id, call).await(15min, cancelled));
    if (!reply && reply.error().kind != Error::Kind::kUnavailable) return Failure(reply.error());
  }

  v1::NodeStatus node;
  const auto deadline = platform::monotonic_time() + 2min;
  for (uint64_t seen = 0; platform::monotonic_time() < deadline; control.await_change(seen)) {
    if (cancelled()) return unavailable("the controller is restarting");
    const v1::ClusterStatus status = control.status();
    const auto found = std::ranges::find(status.nodes(), name, &v1::NodeStatus::name);
    node = found != status.nodes().end() ? *found : v1::NodeStatus();
    if (node.online() && node.version() == request.version()) return {};
    if (node.has_error()) return fail(node.error().cause(), node.error().remedy(), name);
  }
  return fail(node.online() ? "its agent still has version " + node.version() : "its agent has not come back",
              "read `journalctl -u sparkd-agent` and /var/lib/sparkd/agent/upgrade.log there", name);
}

}  // namespace sparkd::daemon
