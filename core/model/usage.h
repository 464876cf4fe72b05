#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>

// The current load on each deployment, which decides drains, idle stops and evictions. Pure; any thread.
namespace sparkd::core {

// The load on one deployment, over all its replicas.
struct DeploymentUsage {
  uint32_t in_flight = 0;
  uint32_t waiting = 0;
  std::chrono::milliseconds longest_wait{};
  // Only gateway requests count. Unset if there has been none.
  std::optional<std::chrono::milliseconds> since_last_request;
  std::optional<std::chrono::milliseconds> since_last_work;  // The engine's own metrics tell this, whoever has asked.
};

struct Usage {
  std::map<std::string, DeploymentUsage> deployments;
  std::map<std::string, uint32_t> requests;  // The requests in flight, keyed by attempt.
  std::set<std::string> busy;                // Workloads whose engines have requests, by their own metrics.

  DeploymentUsage of(const std::string& deployment) const {
    const auto found = deployments.find(deployment);
    return found != deployments.end() ? found->second : DeploymentUsage();
  }
};

}  // namespace sparkd::core
