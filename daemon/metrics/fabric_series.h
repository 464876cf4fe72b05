#pragma once

#include "core/metrics/series.h"

namespace sparkd::daemon {

// Adds the series of the topology, the link tests and the NCCL probes. Pure; any thread.
void add_fabric(core::Series& series, const v1::ClusterStatus& status);

}  // namespace sparkd::daemon
