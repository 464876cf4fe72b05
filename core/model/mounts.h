#pragma once

#include "sparkd/v1/model.pb.h"

// What the planner and the agent must agree on about a container's folders.
namespace sparkd::core {

// Where a container sees the node's Hugging Face cache, and sparkrun's folder for compile caches.
inline constexpr const char* kModelCacheForRoot = "/root/.cache/huggingface";
inline constexpr const char* kModelCacheForAll = "/cache/huggingface";
inline constexpr const char* kRuntimeCache = "/cache/runtime";

// Its source is the name of a Docker volume, and no path.
inline bool is_volume(const v1::Mount& mount) {
  return !mount.source().starts_with('/') && !mount.source().starts_with('~');
}

}  // namespace sparkd::core
