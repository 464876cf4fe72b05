#pragma once

#include <functional>
#include <optional>
#include <stop_token>

#include "agent/assets/asset_manager.h"
#include "agent/guard/guard_client.h"
#include "agent/host/owner.h"
#include "agent/rank/failure_logs.h"
#include "agent/rank/firewall.h"
#include "agent/runtime/executor.h"
#include "core/lifecycle/rank_lifecycle.h"

// The blocking steps of a rank's life. The Supervisor runs each task on a thread of its own.
namespace sparkd::agent {

// The parts of the agent that all tasks use.
struct NodeServices {
  Owner owner;
  Path sysroot;
  AssetManager& assets;
  const Runtime& runtime;
  GuardClient& guard;
  Firewall& firewall;
  FailureLogs failure_logs;
};

struct TaskContext {
  RankInstance instance;
  v1::Release release;
  std::optional<v1::PortFilter> filter;
  bool failed = false;  // The attempt has failed, on this node or another.
  bool stuck = false;
  bool served = false;
  Executor& executor;
  const NodeServices& node;
  FetchBlob fetch;
  // Posts a change of the rank's report to the loop.
  std::function<void(std::function<void(v1::RankReport&)>)> update_report;
  std::stop_token stop;
};

// Blocks until the task is done, and returns what it adds to the report. After a stop was requested the result means
// nothing.
Result<v1::RankReport> run_task(core::Task task, const TaskContext& context);

}  // namespace sparkd::agent
