#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "daemon/control/controller.h"
#include "platform/archive.h"

namespace sparkd::daemon {

// What a job has left.
struct Harvest {
  platform::Tree files;
  std::string digest;
  Result<> outcome;  // Its script's own account of a failure, where there is one.

  std::string file(const std::string& name) const { return files.contains(name) ? files.at(name).content : ""; }
};

// The experiment that runs, and its means of using the cluster. Its procedures are straight-line code that can be begun
// again from whatever was last saved. Not for the loop's thread.
class Workbench {
 public:
  using Condition = std::function<bool(const core::Cluster&)>;  // Runs on the loop.

  Workbench(Controller& owner, v1::Experiment begun, std::stop_token stop)
      : controller(owner), experiment(std::move(begun)), stop_(std::move(stop)) {}

  // Whether the last failure was no fault of the work: the user or the controller stops, or nothing can be saved.
  bool halted() const { return halted_; }
  // Someone has stopped one of its workloads, which is taken to mean all of it.
  Failure give_way();
  // From here on, the user's goal halts nothing.
  void wind_up();

  Result<> save();
  void record(core::EventType type, const std::string& message, v1::Event::Severity severity = v1::Event::INFO);
  void tell(const std::string& activity);
  // Fails only when it halts.
  Result<> await(const Condition& done, std::optional<std::chrono::seconds> limit = std::nullopt);
  // Tries again while a node reboots, or memory is still on its way back.
  Result<> insist(const std::function<Result<>()>& attempt);
  // Removes the workload, and waits until the nodes that are online have done so.
  Result<> clear(const std::string& workload);

  // Gives the launch sparkd's scripts and `files`, in the folder that kJobFolder names.
  Result<v1::Launch> equip(v1::Launch launch, platform::Tree files, const std::string& command,
                           uint32_t timeout_s = 0) const;
  Harvest harvest(const v1::WorkloadStatus& job) const;

  static constexpr const char* kJobFolder = R"("$SPARKD_MODS"/sparkd-job)";

  Controller& controller;
  v1::Experiment experiment;

 private:
  Failure halt(Error error);

  std::stop_token stop_;
  bool halted_ = false;
  bool winding_up_ = false;
  std::optional<std::chrono::milliseconds> engine_removed_at_;
};

// With no name where there is no such job.
v1::WorkloadStatus find_job(const core::Cluster& cluster, const std::string& name);

}  // namespace sparkd::daemon
