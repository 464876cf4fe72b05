#pragma once

#include "agent/rank/tasks.h"

namespace sparkd::agent {

// Keeps the end of a failed rank's log, and collects clues from it and from the compile caches. The report has an error
// only if the guard has killed the rank. A task calls it, on its own thread.
v1::RankReport post_mortem(const TaskContext& context);

}  // namespace sparkd::agent
