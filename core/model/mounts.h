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

// Returns the home folder that the mount's source names, such as /home/ada, or "".
inline std::string home_in(const v1::Mount& mount) {
  const std::string& path = mount.source();
  if (!path.starts_with("/home/") && !path.starts_with("/Users/")) return "";
  return path.substr(0, path.find('/', path.find('/', 1) + 1));
}

// Returns whether the mount is a cache or the like, which may as well begin empty.
inline bool is_scratch(const v1::Mount& mount) {
  const std::string below = mount.source().substr(home_in(mount).size());
  return mount.create() && (below.find("cache") != std::string::npos || below.starts_with("/."));
}

// Returns the argument of -v that mounts the same folder of the node's own user in its place.
inline std::string from_own_home(const v1::Mount& mount) {
  const std::string below = mount.source().substr(home_in(mount).size());
  return "~" + (below.empty() ? "/" : below) + ":" + mount.target() + (mount.read_only() ? ":ro" : "");
}

}  // namespace sparkd::core
