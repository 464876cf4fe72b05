#include "daemon/remote_call.h"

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

}  // namespace sparkd::daemon
