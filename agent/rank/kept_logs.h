#pragma once

#include "agent/rank/executor.h"

namespace sparkd::agent {

// The ends of the logs of failed attempts, which a restart or a removal would put out of reach.
class KeptLogs {
 public:
  static constexpr size_t kMostKept = 50;

  explicit KeptLogs(Path folder) : folder_(std::move(folder)) {}

  Result<> keep(const std::string& attempt, const LogLines& lines) const;
  Result<LogLines> read(const std::string& attempt) const;

 private:
  Path folder_;
};

}  // namespace sparkd::agent
