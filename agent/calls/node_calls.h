#pragma once

#include "agent/host/owner.h"
#include "agent/rpc/controller_client.h"
#include "agent/runtime/runtime.h"

// Answers the calls of `doctor`, `fabric setup` and `fabric test`, each on the call's own thread.
namespace sparkd::agent {

struct NodeSnapshot {
  const Path& sysroot;
  const Owner& owner;
  ContainerRuntime& containers;
  v1::NodeReport report;
  std::string controller_source;
  bool has_ranks = false;
};

inline bool is_node_call(const v1::Call& call) {
  return call.has_examine() || call.has_write_netplan() || call.has_raise_ports() || call.has_link_test();
}
Result<> answer_node_call(const v1::Call& call, const NodeSnapshot& node, const ControllerClient::Reply& reply,
                          const std::stop_token& stop);

}  // namespace sparkd::agent
