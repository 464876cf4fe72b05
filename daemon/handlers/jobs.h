#pragma once

#include "daemon/control/control_handle.h"
#include "platform/blob_store.h"

// The handler of `sparkd job run`.
namespace sparkd::daemon {

// Returns once the job is stored. Blocks, so the loop must not call it.
Result<v1::IntentReply> submit_job(const ControlHandle& control, const platform::BlobStore& blobs,
                                   const v1::JobRequest& request);

// Stores a job whose launch is from core::as_job. `pins` name the images that the job must use. Runs on the loop.
Result<v1::IntentReply> store_job(State& state, const std::string& name, v1::Revision revision,
                                  const v1::Outcome& pins);

}  // namespace sparkd::daemon
