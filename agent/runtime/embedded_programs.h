#pragma once

#include <string_view>

// The executables that are built from agent/payload and carried inside this one. Any thread.
namespace sparkd::agent {

std::string_view entry_program();
std::string_view nccl_probe_program();

}  // namespace sparkd::agent
