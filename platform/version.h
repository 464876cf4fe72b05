#pragma once

#include <string>

namespace sparkd::platform {

std::string version();

}  // namespace sparkd::platform
