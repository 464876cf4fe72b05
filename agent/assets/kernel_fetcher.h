#pragma once

#include "agent/assets/fetch_context.h"
#include "agent/assets/kernel_store.h"

// Brings an image's compiled kernels from peers into this node's caches. This blocks, and any thread may call it.
namespace sparkd::agent {

// Asks the peers if the image is new to the request's caches, or if those are all empty. The context's asset is the
// image. A failure is only a warning, since the engine compiles what it lacks.
void fetch_kernels(const FetchContext& context, const v1::ImagePin& image, KernelStore& store);

}  // namespace sparkd::agent
