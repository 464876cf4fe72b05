#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "core/health/engine_metrics.h"
#include "daemon/control/control_handle.h"
#include "daemon/control/experiment_registry.h"
#include "platform/archive.h"
#include "platform/blob_store.h"

namespace sparkd::daemon {

// The parts of the controller that experiments use.
struct ExperimentServices {
  ControlHandle control;
  const platform::BlobStore& blobs;
  OnLoop<ExperimentRegistry> registry;
  OnLoop<core::EngineMetrics> engines;
};

// The files that a job has left, and how the job ended.
struct JobOutput {
  platform::Tree files;
  std::string digest;
  Result<> outcome;  // An error is in the script's own words, if the script left any.

  std::string file(const std::string& name) const { return files.contains(name) ? files.at(name).content : ""; }
};

// The running experiment, and the operations on the cluster that all kinds share. Each is straight-line
// code that can start again from whatever was last saved. The runner's thread calls it.
class ExperimentContext : public ExperimentServices {
 public:
  using Condition = std::function<bool(const core::Cluster&)>;  // A condition runs on the loop.

  ExperimentContext(const ExperimentServices& services, v1::Experiment begun, std::stop_token stop)
      : ExperimentServices(services), experiment(std::move(begun)), stop_(std::move(stop)) {}

  // Returns whether the last error was an interruption: the user or the controller stops, or nothing can be saved.
  bool interrupted() const { return interrupted_; }
  // Stops the whole experiment, because the user has stopped one of its workloads.
  Failure stop_by_user();
  // From this call on, the user's request to stop interrupts nothing.
  void begin_cleanup();
  // From this call until the cleanup, a wait fails after that time, and a stop of the deployment stops the experiment.
  void borrow(const std::string& deployment, int64_t until_unix_ms);
  double seconds_left() const;

  Result<> save();
  // Returns what the user last asked of the experiment.
  v1::Experiment::Goal goal() const;
  void record(core::EventType type, const std::string& message, v1::Event::Severity severity = v1::Event::INFO);
  // Sets the line that the user sees. A condition may call this too.
  void set_activity(std::string activity) const;
  // Waits until the condition holds or `limit` has passed. Fails only when the experiment is interrupted, or is out of
  // time.
  Result<> await(const Condition& done, std::optional<std::chrono::seconds> limit = std::nullopt);
  // Waits for a second, and fails likewise.
  Result<> pause();
  // Repeats `operation` while it fails because a node reboots, or because an engine's memory has not yet returned.
  Result<> retry(const std::function<Result<>()>& operation,
                 std::chrono::minutes for_a_node = std::chrono::minutes(15));
  // Removes the workload, and waits until the nodes that are online have done so.
  Result<> remove_workload(const std::string& workload);
  // Waits until the nodes that are online have ended the ranks of all its replicas.
  Result<> await_end(const std::string& workload);

  // Stores sparkd's scripts and `files` as one blob for script_job(), and returns its digest.
  Result<std::string> store_scripts(platform::Tree files) const;
  JobOutput read_output(const v1::WorkloadStatus& job) const;

  v1::Experiment experiment;

 private:
  Failure interrupt(Error error);
  bool has_loan(const core::Cluster& cluster) const;

  std::stop_token stop_;
  bool interrupted_ = false;
  bool cleaning_up_ = false;
  std::string borrowed_;
  int64_t until_unix_ms_ = 0;
  std::optional<std::chrono::milliseconds> engine_removed_at_;
};

inline constexpr const char* kJobFolder = R"("$SPARKD_MODS"/sparkd-job)";

// Makes a job of the launch, with the stored `scripts` in kJobFolder.
Result<v1::Launch> script_job(v1::Launch launch, const std::string& scripts, const std::string& command,
                              uint32_t timeout_s = 0);

// Returns the job's status, which has no name if there is no such job.
v1::WorkloadStatus find_job(const core::Cluster& cluster, const std::string& name);

}  // namespace sparkd::daemon
