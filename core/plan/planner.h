#pragma once

#include <string>
#include <vector>

#include "core/fabric/network.h"
#include "sparkd/v1/model.pb.h"

// The planner: turns a launch and its nodes into what each rank of one attempt runs. Pure; any thread.
namespace sparkd::core {

// The inputs that set one attempt apart from another of the same launch.
struct PlanContext {
  std::string workload;
  std::string group;
  uint32_t master_port = 0;
  std::string token;        // A random secret, for engines whose ranks authenticate each other.
  bool falls_back = false;  // The attempt may use TCP if an RDMA link is missing.
  // Each rank's address that the head and no other host can reach. If the list is empty, every rank is on the head.
  Strings private_addresses;
  bool closed = false;       // The API answers only the cluster's machines.
  std::string model_commit;  // The commit that the revision has had since its first start.
};

// Returns the ports that the ranks use to find each other, as offsets from the master port.
std::vector<uint32_t> rendezvous_ports(const v1::Launch& launch);

// Returns the launch's own master port, or else the first that its engine would take.
uint32_t first_master_port(const v1::Launch& launch);

// Plans what each rank of one attempt runs. `hosts` are in rank order, one for each node of the launch.
Result<v1::Plan> plan_attempt(const v1::Launch& launch, const std::vector<Host>& hosts, const PlanContext& context);

}  // namespace sparkd::core
