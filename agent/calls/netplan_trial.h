#pragma once

#include <mutex>

#include "platform/files.h"
#include "sparkd/v1/agent.pb.h"

namespace sparkd::agent {

// Applies the fabric's netplan file with `netplan try`, which takes it back unless it is kept in time. It does so too
// if the agent ends. The file reaches /etc only when it is kept, so a power cut also undoes it.
//
// Applying may break the stream to the controller, so a trial outlasts its calls. Any thread; the steps block.
class NetplanTrial {
 public:
  explicit NetplanTrial(Path root) : root_(std::move(root)) {}

  Result<> take(const v1::Call::NetplanTrial& step, const v1::Inventory& inventory);

 private:
  Result<> begin(const v1::Inventory& inventory);
  Result<> keep(const v1::Inventory& inventory);
  // Sends netplan the answer to its question, and waits for it to end.
  void answer(std::string_view input);
  bool is_running();
  Failure failure(const std::string& cause) const;

  const Path root_;
  std::mutex mutex_;
  v1::Call::NetplanTrial last_;
  Result<> outcome_;  // Of the last step.
  std::string text_;
  pid_t netplan_ = 0;
  platform::Fd input_;
  platform::Fd output_;
};

}  // namespace sparkd::agent
