#pragma once

#include <memory>

#include "agent/docker/api.h"
#include "agent/rank/guest.h"

namespace sparkd::agent {

// `container` is its path in the API.
Result<std::unique_ptr<Guest>> admit_to_container(DockerApi& docker, const std::string& container,
                                                  const GuestRequest& request);

}  // namespace sparkd::agent
