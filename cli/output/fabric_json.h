#pragma once

#include <optional>
#include <vector>

#include "platform/result.h"
#include "sparkd/v1/client.pb.h"

// What --json prints for the fabric, jobs, nodes and their checks. As in json.h, add to these fields and never rename
// one. Main thread only.
namespace sparkd::cli {

struct FabricTest {
  std::vector<v1::LinkResult> links;
  std::optional<v1::ProbeRecord> probe;
  std::string skipped;  // Why no NCCL probe was run.
  bool passed = false;
};

struct UpgradedNode {
  std::string name;
  std::string from;
  std::string result;
};

void print_json_fabric(const v1::ClusterStatus& status);
void print_json(const v1::FabricSetup& setup);
void print_json(const FabricTest& test);
// `bundle` is the report's file, if one was written.
void print_json(const v1::Examination& examination, const std::string& bundle);
// `report` is the report's file, if one was written.
void print_json_selftest(const std::vector<v1::SelftestStep>& steps, const std::string& report);
void print_json_upgrade(const std::string& version, const std::vector<UpgradedNode>& nodes);
void print_json_jobs(const v1::ClusterStatus& status);
// `outputs` is the folder that the job's outputs were written to, or empty.
void print_json_job(const v1::WorkloadStatus& job, const std::string& outputs);
void print_json_clock(const v1::NodeStatus& node);

}  // namespace sparkd::cli
