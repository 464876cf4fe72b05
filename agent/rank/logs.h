#pragma once

#include "agent/rank/executor.h"

namespace sparkd::agent {

// The rank's log without the access lines of metrics scrapes, which would soon be all that its end holds.
Result<> read_log(Executor& executor, const Site& site, const LogQuery& query, const LogSink& sink,
                  const std::stop_token& stop);

// What is left of the last 4000 lines without those, up to 1 MiB.
LogLines read_log_end(Executor& executor, const Site& site, const std::stop_token& stop);

}  // namespace sparkd::agent
