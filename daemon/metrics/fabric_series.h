#pragma once

#include "daemon/metrics/series.h"

namespace sparkd::daemon {

void add_fabric(Series& series, const v1::ClusterStatus& status);

}  // namespace sparkd::daemon
