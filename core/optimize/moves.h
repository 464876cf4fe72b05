#pragma once

#include <vector>

#include "core/optimize/evidence.h"

// The settings that are worth a launch, given the trials so far. Pure; any thread.
namespace sparkd::core {

// Returns the untried settings next to the leader's, the most promising first: the owner's own, then all that the load
// calls for at once, then each such change alone, then steps that a symptom or an earlier gain points to, then the
// rest. A change that has failed or lost by far is not made again, but for a number: its best value depends on the
// others.
std::vector<Choices> open_moves(const v1::Optimization& optimization, const Evidence& evidence);

// Returns settings to launch once more, because noise may hide that they or the leader are the better.
std::optional<Choices> close_call(const Evidence& evidence);

}  // namespace sparkd::core
