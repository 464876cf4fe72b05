#pragma once

#include <atomic>

#include "cli/connection/client.h"
#include "cli/sources/bundle.h"

namespace sparkd::cli {

// The self-test's one workload, which is each of its jobs in turn, and then its deployment. Ctrl-C ends any wait with
// an error, so the termination signals must be held. Main thread only.
class TestWorkload {
 public:
  static constexpr const char* kName = "sparkd-selftest";

  TestWorkload(Client client, LoadedBundle loaded) : client_(std::move(client)), loaded_(std::move(loaded)) {}

  // Returns the nodes that the deployment would get: those that the user has named, or else the first of `among`, or
  // else the controller's choice.
  Result<core::Strings> choose_nodes(const core::Strings& among) const;
  // Returns once the job has ended, even if it has failed.
  Result<v1::WorkloadStatus> run_job(const v1::Job& job, const core::Strings& nodes);
  // Returns once the deployment serves.
  Result<v1::WorkloadStatus> serve(const core::Strings& nodes);
  // Kills every process in the last rank's container, and waits until the deployment serves again.
  Result<v1::WorkloadStatus> crash_and_await_restart(const v1::WorkloadStatus& serving);
  // Asks the deployment through the gateway, and returns its answer.
  Result<std::string> chat(const std::string& question);
  Result<core::Strings> log_of(uint32_t rank) const;
  // Works after Ctrl-C too, and if there is nothing to remove.
  Result<> remove();

  bool interrupted();

 private:
  v1::RunRequest request_on(const core::Strings& nodes) const;
  // Shows the progress until `done`, or until the limit has passed.
  Result<v1::WorkloadStatus> await(const std::function<bool(const v1::WorkloadStatus&)>& done,
                                   std::chrono::seconds limit = std::chrono::hours(24));

  Client client_;
  const LoadedBundle loaded_;
  std::atomic<bool> interrupted_ = false;
};

}  // namespace sparkd::cli
