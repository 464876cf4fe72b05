#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/rank/executor.h"
#include "core/lifecycle/ranks.h"

namespace sparkd::agent {

struct TaskContext {
  Site site;
  v1::Release release;
  Executor& executor;
  FetchBlob fetch;
  Activity activity;
  // What keeps the task from getting on; nothing once it does again.
  std::function<void(const std::optional<Error>&)> trouble;
  std::stop_token stop;
};

// Blocks until the task is done. After a stop was requested the result means nothing.
Result<std::string> run_task(core::Task task, const TaskContext& context);

}  // namespace sparkd::agent
