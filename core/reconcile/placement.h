#pragma once

#include <string>

#include "core/fabric/network.h"
#include "core/model/cluster.h"
#include "core/text/text.h"
#include "platform/result.h"

// Which nodes and ports a group gets, and its plan there. Pure; any thread.
namespace sparkd::core {

// What a new attempt needs from the world outside.
struct AttemptInputs {
  std::string group_id;
  std::string attempt_id;
  int64_t unix_ms = 0;
  std::string token;
  Environment secrets;
  v1::ModelFacts model;  // Set where a node has the model already.
  bool force = false;
  bool asleep = false;                 // The revision is only stored, so admission refuses it nothing yet.
  bool falls_back = false;             // The ranks use TCP where an RDMA link is missing.
  bool beside = false;                 // The ranks meet on another port than the deployment's earlier ones.
  std::optional<v1::Serving> serving;  // The settings of a new revision.
};

// A new group for the launch: its id, its nodes, and an attempt that holds the plan but no id yet.
Result<v1::Group> place_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                              const AttemptInputs& inputs, const v1::Outcome& earlier = {});

// A group like the one that `workload` would get, for the trial `name`. It needs no ports.
Result<v1::Group> place_trial(const Cluster& cluster, const std::string& workload, const std::string& name,
                              const v1::Launch& launch, const AttemptInputs& inputs);

// The plan for another attempt of a group, from what its nodes report now and what its outcome pins.
Result<v1::Plan> plan_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                            const v1::Group& group, const AttemptInputs& inputs);

// A port for the deployment, where others have its recipe's on the nodes that it would get.
std::optional<uint32_t> choose_other_port(const Cluster& cluster, const std::string& workload,
                                          const v1::Launch& launch);

// A port that nothing has on the nodes that the deployment would get, not even the deployment itself.
std::optional<uint32_t> choose_spare_port(const Cluster& cluster, const std::string& workload,
                                          const v1::Launch& launch);

// Whether any workload has the port on that node, or takes it when a request loads it.
bool is_port_held(const Cluster& cluster, const std::string& node, uint32_t port);

// The id of the node with that name or address.
Result<std::string> find_node(const Cluster& cluster, const std::string& name);

// The node that stands for the cluster where a recipe asks what it runs on: the head, or else any that is online.
v1::Inventory typical_node(const Cluster& cluster);

}  // namespace sparkd::core
