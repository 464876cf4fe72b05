#pragma once

#include <functional>
#include <string>

#include "platform/files.h"

namespace sparkd::agent {

// Reads the /dev/kmsg under `root`, from the oldest record that the kernel still has. Use it from one thread.
class KernelLog {
 public:
  explicit KernelLog(const Path& root) : file_(root / "dev/kmsg") {}

  // Passes on the records since the last call. Returns false if the log cannot be read, as by a user other than root.
  bool drain(const std::function<void(const std::string&)>& each);

 private:
  Path file_;
  platform::Fd log_;
  std::string unfinished_;
};

}  // namespace sparkd::agent
