#pragma once

#include "core/reconcile/intent.h"

// Workloads that run once, to their end. Pure; any thread.
namespace sparkd::core {

inline constexpr size_t kMaxJobs = 200;

// Takes the place of a job of that name that has ended. `pins` has its exposure, and the images of the deployment
// whose launch it is.
Result<Intent> run_job(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                       const AttemptInputs& inputs, const v1::Outcome& pins = {});

// Notes exit statuses, and ends the job once all are 0. False if there is nothing new.
bool notice_results(const Cluster& cluster, Change& change, v1::Group& group);

struct Uncollected {
  std::string job;
  std::string group;
  std::string attempt;
  std::string node;
  int rank = 0;
  std::optional<v1::NewImage> image;  // If the job has made one, that is all its output.
};
// The outputs still to be fetched from ranks that have ended, on nodes that are online.
std::vector<Uncollected> uncollected_outputs(const Cluster& cluster);
// Notes a rank's collected outputs. Nothing if the job has gone meanwhile.
std::optional<Change> note_outputs(const Cluster& cluster, const Uncollected& which, const v1::RankResult& outputs);

// The job's command, with its secrets masked, and cut short if it is long.
std::string job_command(const v1::Launch& launch);
std::vector<v1::WorkloadStatus> job_statuses(const Cluster& cluster, int64_t unix_ms);
v1::WorkloadStatus job_status(const Cluster& cluster, const v1::Workload& workload, int64_t unix_ms);
inline bool has_ended(const v1::WorkloadStatus& job) {
  return job.phase() == v1::Phase::SUCCEEDED || job.phase() == v1::Phase::FAILED || job.phase() == v1::Phase::STOPPED;
}

}  // namespace sparkd::core
