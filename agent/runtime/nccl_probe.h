#pragma once

#include <string_view>

namespace sparkd::agent {

// The executable that is built from payload/nccl_probe.
std::string_view nccl_probe_program();

}  // namespace sparkd::agent
