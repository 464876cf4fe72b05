#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "daemon/control/controller.h"

namespace sparkd::daemon {

// A call to an agent, which is cancelled when this object goes. Not for the loop's thread.
class RemoteCall {
 public:
  RemoteCall(Controller& controller, const std::string& node, v1::Call call);
  RemoteCall(const RemoteCall&) = delete;
  RemoteCall& operator=(const RemoteCall&) = delete;
  ~RemoteCall();

  // Nothing after `timeout`, or once finished(). A failure is a last reply with a fault.
  std::optional<v1::CallReply> next(std::chrono::milliseconds timeout);
  // The next reply. Silence, a broken stream and `give_up` are errors of kind kUnavailable.
  Result<v1::CallReply> await(std::chrono::milliseconds timeout, const std::function<bool()>& give_up = nullptr);
  platform::Channel<v1::ExecInput>& inputs() { return call_->inputs; }
  bool finished() const { return finished_; }

 private:
  Controller& controller_;
  std::string id_;
  std::shared_ptr<OpenCall> call_;
  bool finished_ = false;
};

}  // namespace sparkd::daemon
