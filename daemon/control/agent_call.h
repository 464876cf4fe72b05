#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "daemon/control/control_handle.h"
#include "daemon/control/sessions.h"

namespace sparkd::daemon {

// One call to an agent, such as for logs or an exec. The destructor cancels it. Any thread but the loop's may make one.
class AgentCall {
 public:
  AgentCall(const ControlHandle& control, const std::string& node, v1::Call call);
  AgentCall(const AgentCall&) = delete;
  AgentCall& operator=(const AgentCall&) = delete;
  ~AgentCall();

  // Returns the next reply, or nothing after `timeout` or once finished(). A failed call's last reply has a fault.
  std::optional<v1::CallReply> next(std::chrono::milliseconds timeout);
  // Returns the next reply, or its fault as an error. A timeout, a broken stream and `give_up` give kUnavailable.
  Result<v1::CallReply> await(std::chrono::milliseconds timeout, const std::function<bool()>& give_up = nullptr);
  platform::Channel<v1::ExecInput>& inputs() { return call_->inputs; }
  bool finished() const { return finished_; }
  bool lost() const { return call_->lost; }

 private:
  OnLoop<Sessions> sessions_;
  std::shared_ptr<OpenCall> call_;
  bool finished_ = false;
};

inline Result<> check_online(const core::NodeView& node) {
  return node.online ? Result<>() : core::node_is_offline();
}

}  // namespace sparkd::daemon
