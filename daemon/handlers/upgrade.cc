#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

constexpr const char* kUpgradeRemedy = "read `journalctl -u sparkd-agent` and /var/lib/sparkd/agent/upgrade.log there";

Result<v1::NodeStatus> await_agent(const ControlHandle& control, const std::string& name,
                                   const std::function<bool()>& cancelled) {
  const auto deadline = platform::monotonic_time() + 2min;
  for (uint64_t seen = 0; platform::monotonic_time() < deadline && !cancelled(); control.await_change(seen)) {
    const v1::ClusterStatus status = control.status();
    for (const v1::NodeStatus& node : status.nodes()) {
      if (node.name() == name && node.has_error()) return fail(node.error().cause(), node.error().remedy());
      if (node.name() == name && node.online()) return node;
    }
  }
  return fail("its agent has not come back",
              fmt::format("{}; `sudo apt install --allow-downgrades ./FILE.deb` there installs a package that works",
                          kUpgradeRemedy));
}

// The call ends when the agent restarts, but also when its connection breaks. So it is made again for an old agent.
Result<> upgrade_agent(const ControlHandle& control, const v1::UpgradeRequest& request,
                       const std::function<bool()>& cancelled) {
  constexpr int kMaxCalls = 3;
  const std::string id = TRY(control.read(core::find_node, request.node()));
  for (int calls = 0;; ++calls) {
    const std::string version = TRY(await_agent(control, request.node(), cancelled)).version();
    if (version == request.version()) return {};
    if (!request.has_package() || calls == kMaxCalls)
      return fail("its agent still has version " + version, kUpgradeRemedy);
    control.call([&](State& state) {
      state.record(core::EventType::kUpgrade, request.node(), "installing sparkd " + request.version(),
                   v1::Event::INFO);
    });
    v1::Call call;
    *call.mutable_install_package() = request.package();
    const Result<v1::CallReply> reply = AgentCall(control, id, call).await(15min, cancelled);
    if (!reply && reply.error().kind != Error::Kind::kUnavailable) return Failure(reply.error());
    platform::pause({}, 2s);  // An agent that is stopping answers just before it disconnects.
  }
}

}  // namespace

Result<> upgrade_node(const ControlHandle& control, const v1::UpgradeRequest& request,
                      const std::function<bool()>& cancelled) {
  control.await_nodes();
  return at(request.node(), upgrade_agent(control, request, cancelled));
}

}  // namespace sparkd::daemon
