#pragma once

#include "cli/connection/client.h"
#include "cli/sources/run_request.h"

// What `job` and `fabric test` share.
namespace sparkd::cli {

// The recipe, or else --image or --executor, with its mods, once the user has consented. What follows `--` is not read.
Result<Gathered> gather_for_job(const Arguments& arguments);
// --nodes, or else as many as --node names, or else 0.
Result<uint32_t> node_count_of(const Arguments& arguments, const v1::RunOptions& options);

Result<v1::WorkloadStatus> find_job(const v1::ClusterStatus& status, const std::string& name);

enum class Show : unsigned char { kProgress, kOutput };
// Until the job has ended and its outputs are collected.
Result<v1::WorkloadStatus> await_job(const Client& client, const std::string& name, Show show);

}  // namespace sparkd::cli
