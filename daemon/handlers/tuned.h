#pragma once

#include "daemon/control/controller.h"

// The cluster's tuned MoE files.
namespace sparkd::daemon {

// They have been uploaded. Not for the loop's thread.
Result<> add_tuned(Controller& controller, const std::vector<v1::Blob>& files);
// For the loop alone.
Result<> remove_tuned(Store& store, const std::vector<v1::Blob>& files);

}  // namespace sparkd::daemon
