#pragma once

#include <thread>

#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

namespace sparkd::daemon {

// Starts the thread that copies the outputs of finished jobs from their nodes into the blob store. The thread must end
// before the controller does.
std::jthread collect_outputs(const ControlHandle& control, const platform::BlobStore& blobs);

}  // namespace sparkd::daemon
