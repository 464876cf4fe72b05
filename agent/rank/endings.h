#pragma once

#include <optional>

#include "agent/rank/executor.h"
#include "core/text/text.h"

// Putting the end of a rank, or of one of its steps, into words.
namespace sparkd::agent {

// With a step, only those that it printed.
core::Strings last_lines(Executor& executor, const Site& site, const v1::Step* step, const std::stop_token& stop);

Error explain_step(const v1::Step& step, const Exit& exit);
Error explain_exit(const Progress& progress, const Exit& exit, bool finite);

}  // namespace sparkd::agent
