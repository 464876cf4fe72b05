#pragma once

#include "daemon/monitor/series.h"

namespace sparkd::daemon {

void add_fabric(Series& series, const v1::ClusterStatus& status);

}  // namespace sparkd::daemon
