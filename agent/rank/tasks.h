#pragma once

#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "agent/assets/depot.h"
#include "agent/firewall/firewall.h"
#include "agent/guard/warden.h"
#include "agent/host/owner.h"
#include "agent/rank/executor.h"
#include "agent/rank/kept_logs.h"
#include "core/lifecycle/ranks.h"

namespace sparkd::agent {

// What the tasks of all ranks share.
struct Surroundings {
  Owner owner;
  Path sysroot;
  Depot& depot;
  DockerApi& docker;
  Warden& warden;
  Firewall& firewall;
  KeptLogs kept_logs;
};

struct TaskContext {
  Site site;
  v1::Release release;
  std::optional<v1::PortFilter> filter;
  bool failed = false;  // The attempt has, on this node or another.
  bool served = false;
  Executor& executor;
  const Surroundings& node;
  FetchBlob fetch;
  // Changes what the node says of the rank.
  std::function<void(std::function<void(v1::RankReport&)>)> amend;
  std::stop_token stop;
};

// Blocks until the task is done, and returns what it adds to the report. After a stop was requested the result means
// nothing.
Result<v1::RankReport> run_task(core::Task task, const TaskContext& context);

}  // namespace sparkd::agent
