#pragma once

#include <string>

// The version of this program, such as "0.1.0". Any thread.
namespace sparkd::platform {

std::string version();

}  // namespace sparkd::platform
