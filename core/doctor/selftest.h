#pragma once

#include <optional>
#include <vector>

#include "core/text/text.h"
#include "platform/result.h"
#include "sparkd/v1/checkup.pb.h"

// Judges the steps of `sparkd selftest`, and formats them. Pure; any thread.
namespace sparkd::core {

using SelftestSteps = std::vector<v1::SelftestStep>;

// A step has passed if `outcome` has a value, which says what was seen.
v1::SelftestStep finished_step(const std::string& id, const std::string& subject, const Result<std::string>& outcome);
v1::SelftestStep skipped_step(const std::string& id, const std::string& subject, const std::string& reason);

v1::SelftestStep judge_checks(const v1::Examination& examination);
v1::SelftestStep judge_nvml(const v1::NodeStatus& node);
v1::SelftestStep judge_link(const v1::LinkResult& result);
v1::SelftestStep judge_nccl(const v1::ProbeRecord& record);

// Returns a failed step if the doctor has found a cable that the nodes cannot use for RDMA.
std::optional<v1::SelftestStep> judge_cabling(const v1::Examination& examination);

// Says why the nodes cannot spare `share` of their memory now, or returns "" if they can.
std::string lack_of_room(const v1::ClusterStatus& status, const Strings& nodes, double share);

std::string name_of(v1::SelftestStep::Outcome outcome);
// A table with one row for each step.
std::string steps_text(const SelftestSteps& steps);
// The whole cause, the last lines and the remedy of each step that has failed.
std::string failures_text(const SelftestSteps& steps);

}  // namespace sparkd::core
