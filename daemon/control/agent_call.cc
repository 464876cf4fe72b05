#include "daemon/control/agent_call.h"

#include "core/model/fault.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {

RemoteCall::RemoteCall(Controller& controller, const std::string& node, v1::Call call)
    : controller_(controller), id_(platform::random_hex(8)), call_(std::make_shared<OpenCall>(node)) {
  v1::ControllerMessage message;
  call.set_id(id_);
  *message.mutable_call() = std::move(call);
  controller.loop.call([&] {
    controller.calls[id_] = call_;
    if (!controller.sessions.send(node, message)) controller.abandon_calls(node);
  });
}

RemoteCall::~RemoteCall() {
  call_->replies.close();
  call_->inputs.close();
  controller_.loop.post([&controller = controller_, id = id_, node = call_->node, cancel = !finished_] {
    controller.calls.erase(id);
    v1::ControllerMessage message;
    message.set_cancel_call(id);
    if (cancel) controller.sessions.send(node, message);
  });
}

std::optional<v1::CallReply> RemoteCall::next(std::chrono::milliseconds timeout) {
  const bool closed = call_->replies.closed();
  std::optional<v1::CallReply> reply = call_->replies.pop(timeout);
  finished_ = closed && !reply;
  return reply;
}

Result<v1::CallReply> RemoteCall::await(std::chrono::milliseconds timeout, const std::function<bool()>& give_up) {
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
