#pragma once

#include <string>
#include <vector>

#include "agent/runtime/executor.h"

// Describes a rank's container to Docker. Pure; any thread.
namespace sparkd::agent {

inline constexpr const char* kControlDirMount = "/sparkd";  // The control directory's path inside a container.
inline constexpr const char* kNodeLabel = "sparkd.node";
// This label holds a hash of the rest of the request.
inline constexpr const char* kRequestLabel = "sparkd.request";

// What Docker can give a container on this node, for locking memory.
struct MemoryLocking {
  bool capability = false;  // IPC_LOCK
  bool unlimited = false;
};

// What the node adds to a container's request.
struct NodeFolders {
  Path model_cache;
  std::vector<v1::Mount> mounts;  // The compile caches and the user's mounts, with their sources resolved.
  std::string owner;              // UID:GID
  std::string seccomp_profile;    // The content of the file that seccomp_file() names.
  MemoryLocking locking;
};

// Returns the path on the node of the sandbox's own seccomp profile, if it names one.
std::string seccomp_file(const v1::Sandbox& sandbox);
std::string container_name(const RankInstance& instance);
// Builds the body of POST /containers/create. The body holds none of the recipe's variables, so `docker inspect` shows
// no secret. `image` is another name for the spec's image.
std::string container_request(const RankInstance& instance, const std::string& node_id, const NodeFolders& folders,
                              const std::string& image = "");

// Returns sparkd's default profile, as JSON.
std::string seccomp_profile();

}  // namespace sparkd::agent
