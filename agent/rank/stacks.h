#pragma once

#include "agent/runtime/executor.h"

namespace sparkd::agent {

// Returns where the rank's Python processes stand, as far as that can be read within three seconds. It blocks, and any
// thread but the loop may call it.
std::vector<v1::Stack> read_stacks(Executor& executor, const RankInstance& instance, const std::stop_token& stop);

}  // namespace sparkd::agent
