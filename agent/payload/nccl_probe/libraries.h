#pragma once

#include "agent/payload/nccl_probe/note.h"

namespace probe {

// Loads the NCCL and the CUDA runtime that the image's engine would: one that is preloaded or named by
// VLLM_NCCL_SO_PATH, then the one that pip has installed for the Python on the PATH, then the system's. `version` is
// set as soon as NCCL is found.
Note load_libraries(Api& api, int& version);

}  // namespace probe
