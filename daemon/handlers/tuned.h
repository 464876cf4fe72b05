#pragma once

#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

// The handlers of `sparkd tuned`, which keep the cluster's tuned MoE files.
namespace sparkd::daemon {

// Checks files that have been uploaded, and adds them. Blocks, so the loop must not call it.
Result<> add_tuned(const ControlHandle& control, const platform::BlobStore& blobs, const v1::TunedFiles& request);

// These two handlers run on the loop.
Result<v1::TunedFiles> list_tuned(State& state);
Result<> remove_tuned(State& state, const v1::TunedFiles& request);

}  // namespace sparkd::daemon
