#pragma once

#include "core/control/on_demand.h"
#include "core/fabric/network.h"
#include "core/gateway/routes.h"
#include "sparkd/v1/gateway.pb.h"

// Builds the gateway's routing snapshot from the cluster's state. Pure; any thread.
namespace sparkd::core {

// The gateway's stored settings.
struct GatewayConfig {
  std::map<std::string, v1::Alias> aliases;  // Both maps are keyed by name.
  std::map<std::string, v1::ApiKey> keys;
};

// An alias beats a deployment's name, and that beats a name that an engine serves.
Routes routes_of(const Cluster& cluster, const GatewayConfig& config, const Result<Environment>& secrets,
                 const Holds& holds);

}  // namespace sparkd::core
