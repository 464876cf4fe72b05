#pragma once

#include "core/gateway/request_stats.h"
#include "daemon/metrics/series.h"
#include "sparkd/v1/gateway.pb.h"

namespace sparkd::daemon {

struct GatewayReading {
  v1::GatewayStatus status;
  core::RequestStatsMap accounts;
};

void add_gateway(Series& series, const GatewayReading& gateway);

}  // namespace sparkd::daemon
