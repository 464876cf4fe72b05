#pragma once

#include <functional>

#include "daemon/control/control_handle.h"
#include "sparkd/v1/agent.pb.h"

// Runs one call on several nodes at once, for as long as the client waits. These functions block, so the loop must not
// call them.
namespace sparkd::daemon {

// Takes each report of progress. Returns false once the client has gone.
using ProgressSink = std::function<bool(const v1::ClusterProgress&)>;

// Returns the ids of the named nodes, which must be online. With no names it returns all online nodes, and adds a
// warning about each other node to `progress`.
Result<core::Strings> choose_online_nodes(const ControlHandle& control,
                                          const google::protobuf::RepeatedPtrField<std::string>& names,
                                          v1::ClusterProgress& progress);

// Makes each node's call and reports the progress, until all have ended. With `resume`, a call whose node is lost is
// made again if the node comes back within a minute. Returns false if a call has failed.
bool fan_out(const ControlHandle& control, const std::map<std::string, v1::Call>& calls, bool resume,
             v1::ClusterProgress& progress, const ProgressSink& sink);

}  // namespace sparkd::daemon
