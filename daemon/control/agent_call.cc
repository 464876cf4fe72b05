#include "daemon/control/agent_call.h"

#include "core/model/fault.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {

AgentCall::AgentCall(const ControlHandle& control, const std::string& node, v1::Call call)
    : sessions_(control.sessions_),
      call_(std::make_shared<OpenCall>(platform::random_hex(8), node, call.install_package().digest())) {
  v1::ControllerMessage message;
  call.set_id(call_->id);
  *message.mutable_call() = std::move(call);
  sessions_.call(&Sessions::begin_call, call_, message);
}

AgentCall::~AgentCall() {
  call_->replies.close();
  call_->inputs.close();
  sessions_.post([call = call_, cancel = !finished_](Sessions& sessions) { sessions.end_call(*call, cancel); });
}

std::optional<v1::CallReply> AgentCall::next(std::chrono::milliseconds timeout) {
  const bool closed = call_->replies.closed();
  std::optional<v1::CallReply> reply = call_->replies.pop(timeout);
  finished_ = closed && !reply;
  return reply;
}

Result<v1::CallReply> AgentCall::await(std::chrono::milliseconds timeout, const std::function<bool()>& give_up) {
  constexpr std::chrono::milliseconds kStep{50};
  const auto deadline = platform::monotonic_time() + timeout;
  do {
    std::optional<v1::CallReply> reply = next(std::min(kStep, timeout));
    if (reply && reply->has_fault()) return Failure(core::to_error(reply->fault()));
    if (reply) return *std::move(reply);
  } while (!finished_ && platform::monotonic_time() < deadline && !(give_up && give_up()));
  return unavailable("the node has not answered in time",
                     "run `journalctl -u sparkd-agent` there, and look for a mount that hangs");
}

}  // namespace sparkd::daemon
