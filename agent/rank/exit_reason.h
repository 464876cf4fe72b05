#pragma once

#include "agent/runtime/executor.h"
#include "core/text/text.h"

// Puts the end of a rank, or of one of its steps, into words. Tasks call these on their own threads.
namespace sparkd::agent {

// Returns the last lines of the rank's log; with a step, only those that the step printed.
core::Strings last_lines(Executor& executor, const RankInstance& instance, const v1::Step* step,
                         const std::stop_token& stop);

Error explain_step(const v1::Step& step, const Exit& exit);
Error explain_exit(const Progress& progress, const Exit& exit, bool finite);

}  // namespace sparkd::agent
