#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/assets/depot.h"
#include "agent/host/owner.h"
#include "agent/rank/executor.h"
#include "core/lifecycle/ranks.h"

namespace sparkd::agent {

struct TaskContext {
  Site site;
  v1::Release release;
  Executor& executor;
  const Owner& owner;
  Depot& depot;
  FetchBlob fetch;
  // Changes what the node says of the rank.
  std::function<void(std::function<void(v1::RankReport&)>)> amend;
  std::stop_token stop;
};

// Blocks until the task is done, and returns what it adds to the report. After a stop was requested the result means
// nothing.
Result<v1::RankReport> run_task(core::Task task, const TaskContext& context);

}  // namespace sparkd::agent
