#pragma once

#include <span>

#include "core/control/step.h"

namespace sparkd::core {

// All that the control loop does to the world. The controller writes to SQLite and its agents; the simulation fails now
// and then.
class Effects : public Sources {
 public:
  virtual int64_t unix_ms() = 0;
  // Stores all the changes, with their events, or none.
  virtual Result<> save(std::span<const Change> changes) = 0;
  // The changes have taken effect.
  virtual void publish(std::span<const Change> changes) = 0;
  // Stores and publishes an event that belongs to no change.
  virtual void record(const v1::Event& event) = 0;
};

// Runs step() until the cluster is at rest, and stores each change before it takes effect. The controller and the
// simulation run this same loop. It has no thread, clock or I/O of its own; only one thread may call it.
class ControlLoop {
 public:
  ControlLoop(Cluster& cluster, Effects& effects) : cluster_(cluster), effects_(effects) {}

  // Changes that only stop things take effect even if they cannot be stored, so that a full disk never keeps an engine
  // up. They are stored later.
  Result<> commit(std::vector<Change> changes);
  // Commits a user's command, and settles.
  Result<v1::IntentReply> apply(Decision decision);
  void settle();
  // Lets time pass, and settles. Call it several times a second.
  void tick(std::chrono::milliseconds elapsed);

  // The workloads whose next step cannot be stored, and why.
  const std::map<std::string, Error>& blocked() const { return blocked_; }
  const Holds& holds() const { return holds_; }

 private:
  Cluster& cluster_;
  Effects& effects_;
  std::set<std::string> unstored_;
  std::map<std::string, Error> blocked_;
  Holds holds_;
};

}  // namespace sparkd::core
