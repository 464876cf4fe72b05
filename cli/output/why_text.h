#pragma once

#include <string>

#include "sparkd/v1/client.pb.h"

namespace sparkd::cli {

// What `sparkd why` and `sparkd top` say of a deployment's failures. Pure; any thread.
std::string why_text(const v1::Explanation& explanation);

}  // namespace sparkd::cli
