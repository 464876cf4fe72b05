#pragma once

#include <functional>

#include "core/text/text.h"
#include "daemon/control/controller.h"

// Work on several nodes for as long as a client's call lasts. Not for the loop's thread.
namespace sparkd::daemon {

// False once the client has gone.
using WorkSink = std::function<bool(const v1::Work&)>;

// The ids of the named nodes. With no names, of all that are online; `work` is then told of the others.
Result<core::Strings> choose_workers(Controller& controller,
                                     const google::protobuf::RepeatedPtrField<std::string>& names, v1::Work& work);

// Makes each node's call and tells how they go, until all have ended. With `resume`, a call whose node is lost is made
// again if that comes back within a minute. False if one has failed.
bool fan_out(Controller& controller, const std::map<std::string, v1::Call>& calls, bool resume, v1::Work& work,
             const WorkSink& sink);

}  // namespace sparkd::daemon
