#pragma once

#include "agent/rank/tasks.h"

// Bakes a rank's steps into an image, and leaves out those that an image has. These block; any thread but the loop.
namespace sparkd::agent {

// Returns the steps to run in a new sandbox of the image, or nothing for all.
Result<std::optional<std::set<int>>> choose_steps(const TaskContext& context, const std::string& image,
                                                  const Activity& warn);

// Makes the spec's new image from the sandbox, which has ended.
Result<> bake_image(const TaskContext& context, const Activity& warn);

}  // namespace sparkd::agent
