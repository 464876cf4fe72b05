#pragma once

#include "agent/payload/nccl_probe/outcome.h"

namespace nccl_probe {

// Loads the NCCL and the CUDA runtime that the image's engine would: one that is preloaded or named by
// VLLM_NCCL_SO_PATH, then the one that pip has installed for the Python on the PATH, then the system's. `version` is
// set as soon as NCCL is found. Main thread only.
Outcome load_libraries(Api& api, int& version);

}  // namespace nccl_probe
