#pragma once

#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Keeps the last lines of failed attempts, which a restart or a removal would lose. Any thread but the loop may call
// it.
class FailureLogs {
 public:
  static constexpr size_t kMaxKept = 50;

  explicit FailureLogs(Path folder) : folder_(std::move(folder)) {}

  Result<> keep(const std::string& attempt, const LogLines& lines) const;
  Result<LogLines> read(const std::string& attempt) const;

 private:
  Path folder_;
};

}  // namespace sparkd::agent
