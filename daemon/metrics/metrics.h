#pragma once

#include <string>

#include "core/health/engine_metrics.h"
#include "daemon/metrics/gateway_series.h"
#include "sparkd/v1/experiments.pb.h"

namespace sparkd::daemon {

inline constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

// Returns the body of /metrics: our own series, and then the engines'. Pure; any thread.
std::string metrics_text(const v1::ClusterStatus& status, const core::EngineMetrics::Readings& engines,
                         const GatewayReading& gateway, const std::vector<v1::ExperimentStatus>& experiments);

}  // namespace sparkd::daemon
