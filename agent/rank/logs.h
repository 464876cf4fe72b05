#pragma once

#include "agent/runtime/executor.h"

// Reads a rank's log for people. These block, and any thread but the loop may call them.
namespace sparkd::agent {

// Reads the rank's log without the access lines of metrics scrapes, which would soon fill its end.
Result<> read_log(Executor& executor, const RankInstance& instance, const LogQuery& query, const LogSink& sink,
                  const std::stop_token& stop);

// Returns the last 4000 lines, less the scrapes, up to 1 MiB.
LogLines read_log_end(Executor& executor, const RankInstance& instance, const std::stop_token& stop);

}  // namespace sparkd::agent
