#pragma once

#include "agent/docker/api.h"
#include "agent/host/owner.h"
#include "agent/uplink/uplink.h"

// The calls of `doctor`, `fabric setup` and `fabric test`.
namespace sparkd::agent {

struct NodeNow {
  const Path& sysroot;
  const Owner& owner;
  DockerApi& docker;
  v1::NodeReport report;
  std::string controller_source;
  bool has_ranks = false;
};

inline bool is_fabric_call(const v1::Call& call) {
  return call.has_examine() || call.has_write_netplan() || call.has_link_test();
}
Result<> answer_fabric_call(const v1::Call& call, const NodeNow& node, const Uplink::Reply& reply,
                            const std::stop_token& stop);

}  // namespace sparkd::agent
