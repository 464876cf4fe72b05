#pragma once

#include "core/fabric/network.h"
#include "core/gateway/routes.h"
#include "core/reconcile/on_demand.h"
#include "sparkd/v1/gateway.pb.h"

namespace sparkd::core {

// What the gateway is told besides the cluster.
struct GatewayConfig {
  std::map<std::string, v1::Alias> aliases;  // These two by name.
  std::map<std::string, v1::ApiKey> keys;
};

// An alias beats a deployment's name, and that beats a name that an engine serves.
Routes routes_of(const Cluster& cluster, const GatewayConfig& config, const Result<Environment>& secrets,
                 const Holds& holds);

}  // namespace sparkd::core
