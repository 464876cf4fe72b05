#pragma once

#include "core/model/cluster.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

// Records the set-up that a benchmark measures, and builds the job that runs its tool. Pure; any thread.
namespace sparkd::core {

// Describes a deployment that serves. The caller adds sparkd's version.
v1::Setup describe_setup(const Cluster& cluster, const v1::Workload& workload, const v1::Launch& launch);

// The image in which the tool runs where neither the deployment nor the user has one for it.
inline constexpr const char* kToolImage = "python:3.12-slim";

// Returns the launch of a tool's job, which has the sandbox of `base` on one node, without its mods. `base` is empty
// when a URL is measured.
Result<v1::Launch> tool_launch(const v1::Launch& base, const v1::RunOptions& options, v1::Point::Tool tool);
// Returns the job's command for one of the variant's points. `folder` is shell text for the folder of its scripts.
std::string tool_command(const std::string& folder, const v1::Variant& variant, int point, uint32_t seed);

}  // namespace sparkd::core
