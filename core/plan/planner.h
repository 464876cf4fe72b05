#pragma once

#include <string>
#include <vector>

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// What sets one attempt apart from another of the same launch.
struct PlanContext {
  std::string workload;
  std::string group;
  uint32_t master_port = 0;
  std::string token;        // Random, for engines whose ranks prove themselves to each other.
  bool falls_back = false;  // To TCP, where an RDMA link is missing.
  // By rank, where the head and no other host reaches its node. With none at all, every rank is taken to be on the
  // head.
  Strings private_addresses;
  bool closed = false;       // Its API is to answer only the cluster's machines.
  std::string model_commit;  // That its revision has had since its first start.
};

// Counted from the master port.
std::vector<uint32_t> rendezvous_ports(const v1::Launch& launch);

// The launch's own, or else the first that its engine would take.
uint32_t first_master_port(const v1::Launch& launch);

// What each rank of one attempt runs. `hosts` are in rank order, one for each node of the launch.
Result<v1::Plan> plan_attempt(const v1::Launch& launch, const std::vector<Host>& hosts, const PlanContext& context);

}  // namespace sparkd::core
