#pragma once

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// The launch of a job.
namespace sparkd::core {

// The launch's image, mounts, variables and mods, around the job's command. 0 keeps its node count.
Result<v1::Launch> as_job(v1::Launch launch, const v1::Job& job, uint32_t node_count);

// In place of any of its name.
void set_variable(v1::Launch& launch, const v1::Variable& variable);
// Puts a job on `node`, the first of a group that serves, and tells it how to reach that. `served` is its launch.
void target_deployment(const std::string& node, const v1::Group& group, const v1::Launch& served, v1::Launch& job);

}  // namespace sparkd::core
