#pragma once

#include "core/model/host.h"
#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

// Proposes addresses for the fabric's links, for `sparkd fabric setup`. Pure; any thread.
namespace sparkd::core {

inline constexpr const char* kNetplanFile = "/etc/netplan/60-sparkd-fabric.yaml";

// Returns a netplan file for each node that has a cable to another, with a subnet for each twin and MTU 9000. Addresses
// that work are kept. `checkups` has one entry for each host.
Result<v1::FabricSetup> propose_setup(const Hosts& hosts, const std::vector<v1::Checkup>& checkups);

}  // namespace sparkd::core
