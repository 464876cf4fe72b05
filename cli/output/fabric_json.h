#pragma once

#include <optional>
#include <vector>

#include "platform/result.h"
#include "sparkd/v1/client.pb.h"

// What --json prints for the fabric, jobs and nodes. As in json.h, add to these fields and never rename one.
// Main thread only.
namespace sparkd::cli {

struct FabricTest {
  std::vector<v1::LinkResult> links;
  std::optional<v1::ProbeRecord> probe;
  std::string skipped;  // Why no NCCL probe was run.
  bool passed = false;
};

void print_json_fabric(const v1::ClusterStatus& status);
void print_json(const v1::FabricSetup& setup);
void print_json(const FabricTest& test);
void print_json_jobs(const v1::ClusterStatus& status);
// `outputs` is the folder that the job's outputs were written to, or empty.
void print_json_job(const v1::WorkloadStatus& job, const std::string& outputs);
void print_json_clock(const v1::NodeStatus& node);

}  // namespace sparkd::cli
