#pragma once

#include "sparkd/v1/model.pb.h"

// The container paths on which the planner and the agent must agree. Pure; any thread.
namespace sparkd::core {

// The paths at which a container sees the node's Hugging Face cache, and sparkrun's folder for compile caches.
inline constexpr const char* kModelCacheForRoot = "/root/.cache/huggingface";
inline constexpr const char* kModelCacheForAll = "/cache/huggingface";
inline constexpr const char* kRuntimeCache = "/cache/runtime";
// Where the GPU's driver keeps what it has compiled, under the home folder.
inline constexpr const char* kDriverCache = ".nv/ComputeCache";

// Returns whether the mount's source is the name of a Docker volume, not a path.
inline bool is_volume(const v1::Mount& mount) {
  return !mount.source().starts_with('/') && !mount.source().starts_with('~');
}

}  // namespace sparkd::core
