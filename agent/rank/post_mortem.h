#pragma once

#include "agent/rank/tasks.h"

namespace sparkd::agent {

// For a rank of a failed attempt: keeps the end of its log, and finds what that and the compile caches tell. The report
// has a fault only if the guard has killed the rank.
v1::RankReport post_mortem(const TaskContext& context);

}  // namespace sparkd::agent
