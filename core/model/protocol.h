#pragma once

#include <cstdint>
#include <string>

#include "platform/result.h"

// Decides which versions of agent and controller work together. Pure; any thread.
namespace sparkd::core {

// An addition that the other side can ignore is a capability. Any other change raises kProtocol, and kOldestProtocol
// follows only once the old form is no longer spoken.
inline constexpr uint32_t kProtocol = 1;
inline constexpr uint32_t kOldestProtocol = 1;

// The capability of building and baking images, and of starting Open MPI's daemons.
inline constexpr const char* kImagesAndMpi = "images-and-mpi";

// A client and a controller must agree on this exactly. The client sends kClientAgent as its gRPC user agent.
inline constexpr uint32_t kClientProtocol = 2;
inline constexpr const char* kClientAgent = "sparkd-client/2";

// A client says in this metadata who is calling: the user, or else what the variable holds.
inline constexpr const char* kCallerMetadata = "sparkd-by-bin";
inline constexpr const char* kCallerVariable = "SPARKD_BY";
// The console's commands run in kCopiedFolder of their home. The variable names the folder that it is a copy of.
inline constexpr const char* kCopiedFolder = "work";
inline constexpr const char* kCopiedFolderVariable = "SPARKD_COPY_OF";

struct PeerVersion {
  std::string version;
  uint32_t protocol = kProtocol;
  uint32_t oldest_protocol = kOldestProtocol;
};

inline Result<> check_versions(const std::string& node, const PeerVersion& agent, const PeerVersion& controller) {
  const std::string cause =
      fmt::format("agent {} on {} cannot work with controller {}", agent.version, node, controller.version);
  if (agent.protocol < controller.oldest_protocol)
    return fail(cause, fmt::format("upgrade sparkd on {} to {}", node, controller.version));
  if (controller.protocol < agent.oldest_protocol)
    return fail(cause, fmt::format("upgrade sparkd on the head to {}", agent.version));
  return {};
}

}  // namespace sparkd::core
