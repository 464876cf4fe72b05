#pragma once

#include "core/metrics/series.h"

namespace sparkd::daemon {

// Adds the series of a node's machine, GPUs and links. Pure; any thread.
void add_node(core::Series& series, const v1::NodeStatus& node);

}  // namespace sparkd::daemon
