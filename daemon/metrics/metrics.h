#pragma once

#include <string>

#include "core/gateway/request_stats.h"
#include "core/health/engine_metrics.h"
#include "core/metrics/series.h"
#include "sparkd/v1/experiments.pb.h"
#include "sparkd/v1/gateway.pb.h"

// Turns the controller's status into Prometheus series. Pure; any thread.
namespace sparkd::daemon {

inline constexpr const char* kMetricsContentType = "text/plain; version=0.0.4; charset=utf-8";

struct GatewayReading {
  v1::GatewayStatus status;
  core::RequestStatsMap request_stats;
};

// Returns the body of /metrics: our own series, and then the engines'.
std::string metrics_text(const v1::ClusterStatus& status, const core::EngineMetrics::Readings& engines,
                         const GatewayReading& gateway, const std::vector<v1::ExperimentStatus>& experiments,
                         size_t console_sessions = 0);

// Adds the series of a node's machine, GPUs and links.
void add_node(core::Series& series, const v1::NodeStatus& node);
// Adds the series of the topology, the link tests and the NCCL probes.
void add_fabric(core::Series& series, const v1::ClusterStatus& status);
// Adds the series of the gateway's connections, queues and requests.
void add_gateway(core::Series& series, const GatewayReading& gateway);

inline core::Labels with_labels(core::Labels labels, const core::Labels& more) {
  labels.insert(more.begin(), more.end());
  return labels;
}

}  // namespace sparkd::daemon
