#include "daemon/control/agent_call.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {

// The head is the likeliest to have the internet, and one other node is tried after it.
Result<v1::HubReply> read_hub(const ControlHandle& control, const v1::HubRead& request) {
  constexpr std::chrono::milliseconds kTimeout{70'000};
  constexpr size_t kMostNodes = 2;
  control.await_nodes();
  v1::Call call;
  call.set_deadline_ms(kTimeout.count());
  *call.mutable_read_hub() = request;
  v1::HubAccess& access = *call.mutable_read_hub()->mutable_hub();
  access.Clear();
  core::Strings nodes;
  TRY(control.call([&](const State& state) -> Result<> {
    core::Environment secrets = TRY(state.secrets());
    access.set_token(secrets.contains("HF_TOKEN") ? secrets["HF_TOKEN"] : secrets["HUGGING_FACE_HUB_TOKEN"]);
    access.set_endpoint(state.cluster().settings.hub_mirror());
    for (const auto& [id, view] : state.cluster().nodes) {
      if (view.online) nodes.insert(view.head ? nodes.begin() : nodes.end(), id);
    }
    return {};
  }));
  nodes.resize(std::min(nodes.size(), kMostNodes));
  Result<v1::CallReply> reply = unavailable("no node is online to ask the Hub", "`sparkd status` shows the nodes");
  for (const std::string& node : nodes) {
    reply = AgentCall(control, node, call).await(kTimeout);
    if (reply || reply.error().kind != Error::Kind::kUnavailable) break;
  }
  return TRY(std::move(reply)).hub();
}

}  // namespace sparkd::daemon
