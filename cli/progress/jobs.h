#pragma once

#include "cli/connection/client.h"

// Follows a job, for `job` and `fabric test`. Main thread only.
namespace sparkd::cli {

Result<v1::WorkloadStatus> find_job(const v1::ClusterStatus& status, const std::string& name);

enum class Show : unsigned char { kProgress, kOutput };
// Waits until the job has ended and its outputs are collected.
Result<v1::WorkloadStatus> await_job(const Client& client, const std::string& name, Show show);

}  // namespace sparkd::cli
