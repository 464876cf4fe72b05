#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <string>

namespace sparkd::core {

// What is asked of one deployment, over all its replicas.
struct DeploymentUsage {
  uint32_t in_flight = 0;
  uint32_t waiting = 0;
  std::chrono::milliseconds longest_wait{};
  std::optional<std::chrono::milliseconds> since_last_request;  // Through the gateway. Unset if there has been none.
  std::optional<std::chrono::milliseconds> since_last_work;     // By the engine's own metrics, whoever has asked.
};

struct Usage {
  std::map<std::string, DeploymentUsage> deployments;
  std::map<std::string, uint32_t> requests;  // In flight, by attempt.
  std::set<std::string> busy;                // Workloads whose engines have requests, by their own metrics.

  DeploymentUsage of(const std::string& deployment) const {
    const auto found = deployments.find(deployment);
    return found != deployments.end() ? found->second : DeploymentUsage();
  }
};

}  // namespace sparkd::core
