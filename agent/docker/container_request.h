#pragma once

#include <string>
#include <vector>

#include "agent/rank/executor.h"

namespace sparkd::agent {

inline constexpr const char* kBox = "/sparkd";  // Inside a container.
inline constexpr const char* kNodeLabel = "sparkd.node";
// A hash of the rest of the request.
inline constexpr const char* kRequestLabel = "sparkd.request";

// What Docker can give a container on this node, for locking memory.
struct MemoryLocking {
  bool capability = false;  // IPC_LOCK
  bool unlimited = false;
};

// The node's side of a container.
struct NodeFolders {
  Path model_cache;
  std::vector<v1::Mount> mounts;  // The compile caches and the user's mounts, with their sources resolved.
  std::string owner;              // UID:GID
  std::string seccomp_profile;    // What the file holds that `seccomp_file` names.
  MemoryLocking locking;
};

// On the node. Empty unless the sandbox names one.
std::string seccomp_file(const v1::Sandbox& sandbox);
std::string container_name(const Site& site);
// The body of POST /containers/create. It holds no variable of the recipe's, so `docker inspect` shows no secret.
// `image` stands for the same image as the spec, under another name.
std::string container_request(const Site& site, const std::string& node_id, const NodeFolders& folders,
                              const std::string& image = "");

// For the container's SecurityOpt.
std::string seccomp_profile();

}  // namespace sparkd::agent
