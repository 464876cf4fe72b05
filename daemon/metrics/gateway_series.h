#pragma once

#include "core/gateway/request_stats.h"
#include "core/metrics/series.h"
#include "sparkd/v1/gateway.pb.h"

namespace sparkd::daemon {

struct GatewayReading {
  v1::GatewayStatus status;
  core::RequestStatsMap request_stats;
};

// Adds the series of the gateway's connections, queues and requests. Pure; any thread.
void add_gateway(core::Series& series, const GatewayReading& gateway);

}  // namespace sparkd::daemon
