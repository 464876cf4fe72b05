#pragma once

#include <string_view>
#include <vector>

#include "sparkd/v1/model.pb.h"

// Chooses the stacks that show where a rank stood. Pure; any thread.
namespace sparkd::core {

// Reads the output of `entry stacks`. Leaves out helper processes, repeats, and what is over the limits.
std::vector<v1::Stack> choose_stacks(std::string_view output);

// Tells whether it is a background thread that only waits for work, as such threads always do.
bool is_resting(const v1::Stack& stack);

}  // namespace sparkd::core
