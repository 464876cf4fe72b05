#pragma once

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Turns a launch into that of a job, which runs one command to its end. Pure; any thread.
namespace sparkd::core {

// Runs the job's command with the launch's image, mounts, variables and mods. A `node_count` of 0 keeps the launch's.
Result<v1::Launch> as_job(v1::Launch launch, const v1::Job& job, uint32_t node_count);

// Sets a variable, replacing any of the same name.
void set_variable(v1::Launch& launch, const v1::Variable& variable);
// Puts a job on `node`, the first of a group that serves, and tells it how to reach the engine. `served` is the group's
// launch.
void target_deployment(const std::string& node, const v1::Group& group, const v1::Launch& served, v1::Launch& job);

}  // namespace sparkd::core
