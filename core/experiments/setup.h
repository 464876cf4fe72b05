#pragma once

#include "core/model/cluster.h"
#include "platform/result.h"
#include "sparkd/v1/experiments.pb.h"

namespace sparkd::core {

// Of a deployment that serves. sparkd's version is left to the caller.
v1::Setup describe_setup(const Cluster& cluster, const v1::Workload& workload, const v1::Launch& launch);

// The image in which the tool runs where neither the deployment nor the user has one for it.
inline constexpr const char* kToolImage = "python:3.12-slim";

// The sandbox of a tool's job: that of `base`, on one node and without its mods. For a URL, `base` is empty.
Result<v1::Launch> tool_launch(const v1::Launch& base, const v1::RunOptions& options, v1::Point::Tool tool);
// What that job runs for one of the variant's points. `folder` is shell text for where its scripts are.
std::string tool_command(const std::string& folder, const v1::Variant& variant, int point, uint32_t seed);

}  // namespace sparkd::core
