#pragma once

// The way to an image's own entrypoint, on which the planner and the agent must agree. Pure; any thread.
namespace sparkd::core {

// In a container, this script runs what `docker run IMAGE ARGUMENTS` would.
inline constexpr const char* kImageEntrypoint = "/sparkd/image-entrypoint";

}  // namespace sparkd::core
