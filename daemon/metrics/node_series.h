#pragma once

#include "daemon/metrics/series.h"

namespace sparkd::daemon {

// Those of the machine, its GPUs and its links.
void add_node(Series& series, const v1::NodeStatus& node);

}  // namespace sparkd::daemon
