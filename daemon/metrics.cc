#include "daemon/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "core/reconcile/status.h"

namespace sparkd::daemon {
namespace {

auto& gauges(prometheus::Registry& registry, const char* name, const char* help) {
  return prometheus::BuildGauge().Name(name).Help(help).Register(registry);
}

void add_nodes(prometheus::Registry& registry, const v1::ClusterStatus& status) {
  auto& up = gauges(registry, "sparkd_node_up", "1 while the node's agent reports to the controller.");
  auto& age = gauges(registry, "sparkd_node_heartbeat_age_seconds", "Time since the node's last report.");
  auto& total =
      gauges(registry, "sparkd_node_memory_total_bytes", "The node's memory, which a Spark shares with its GPU.");
  auto& available = gauges(registry, "sparkd_node_memory_available_bytes", "Memory that the node can still give out.");
  for (const v1::NodeStatus& node : status.nodes()) {
    const prometheus::Labels labels{{"node", node.name()}};
    const v1::Health& health = node.health();
    up.Add(labels).Set(node.online() ? 1 : 0);
    if (node.has_heartbeat_age_seconds()) age.Add(labels).Set(node.heartbeat_age_seconds());
    if (health.has_memory_total_bytes()) total.Add(labels).Set(static_cast<double>(health.memory_total_bytes()));
    if (health.has_memory_available_bytes())
      available.Add(labels).Set(static_cast<double>(health.memory_available_bytes()));
  }
}

void add_deployments(prometheus::Registry& registry, const v1::ClusterStatus& status) {
  auto& phases =
      gauges(registry, "sparkd_deployment_phase", "1 for the phase that the deployment is in, 0 for the others.");
  auto& serving = gauges(registry, "sparkd_deployment_serving", "1 while some revision of the deployment is ready.");
  auto& restarts = prometheus::BuildCounter()
                       .Name("sparkd_deployment_restarts_total")
                       .Help("Restarts of the deployment.")
                       .Register(registry);
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    for (const std::string& phase : core::all_phases()) {
      phases.Add({{"deployment", workload.name()}, {"phase", phase}}).Set(phase == workload.phase() ? 1 : 0);
    }
    serving.Add({{"deployment", workload.name()}}).Set(workload.endpoint().empty() ? 0 : 1);
    restarts.Add({{"deployment", workload.name()}}).Increment(workload.restarts());
  }
}

}  // namespace

std::string metrics_text(const v1::ClusterStatus& status) {
  prometheus::Registry registry;
  gauges(registry, "sparkd_build_info", "The controller's version.").Add({{"version", status.version()}}).Set(1);
  add_nodes(registry, status);
  add_deployments(registry, status);
  return prometheus::TextSerializer().Serialize(registry.Collect());
}

}  // namespace sparkd::daemon
