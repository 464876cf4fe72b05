#pragma once

#include "daemon/control/control_handle.h"

namespace sparkd::daemon {

struct NewerVersions {
  core::Strings found;     // What has moved on from the deployment's image and model commit.
  core::Strings warnings;  // What could not be asked.
};

// Has a node ask the registry and the Hub about the launch's image and model. Nothing is fetched. It blocks, so the
// loop must not call it.
Result<NewerVersions> find_newer_versions(const ControlHandle& control, const std::string& deployment,
                                          const v1::Launch& launch);

}  // namespace sparkd::daemon
