#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>

#include "core/model/secrets.h"
#include "core/reconcile/placement.h"
#include "daemon/store/store.h"

namespace sparkd::daemon {

// The cluster as the controller knows it, kept in step with the store. It belongs to the controller's loop.
class State {
 public:
  State(Store store, core::Cluster cluster) : store_(std::move(store)), cluster_(std::move(cluster)) {}

  const core::Cluster& cluster() const { return cluster_; }
  core::NodeView& node(const std::string& id) { return cluster_.nodes[id]; }
  Store& store() { return store_; }
  Result<const v1::Launch*> launch(const std::string& workload, uint32_t revision);
  // Of the group that the user last asked for.
  Result<const v1::Launch*> target_launch(const std::string& workload);
  Result<core::Environment> secrets() const;
  // For text into which a stored secret's value may have been written.
  Result<core::Masker> masker() const;

  // Stores the change, and only then lets it take effect. One that leaves nothing running takes effect even if it
  // cannot be stored, so that a full disk never keeps an engine up; settle() stores it later.
  Result<> commit(core::Change change, const v1::Revision* added = nullptr);
  bool is_stored(const std::string& workload) const { return !unstored_.contains(workload); }
  Result<> end_hold();
  Result<> remove_node(const std::string& id);
  // It takes effect only if it can be stored.
  Result<> change_node(const std::string& id, const std::function<void(v1::Node&)>& change);
  Result<> configure(const v1::ClusterSettings& settings);
  // Brings the list of the cluster's addresses up to date, with those of this machine.
  void note_addresses(const core::Strings& of_head, const core::Strings& controllers);
  // The workloads whose next step cannot be stored, and why.
  const std::map<std::string, Error>& blocked() const { return blocked_; }
  Result<core::AttemptInputs> attempt_inputs();
  void pass_time(std::chrono::milliseconds step);
  void note_usage(core::Usage usage);
  // Its ranks that are being stopped wait no longer for their requests.
  void end_drain(const std::string& workload);
  // Reconciles every workload, and begins the restarts that are due.
  void settle();
  void record(core::EventType type, const std::string& node, const std::string& message, v1::Event::Severity severity);
  void record(const v1::Event& event);

  // Called after each change of intent.
  void on_commit(std::function<void()> listener) { on_commit_ = std::move(listener); }
  void on_event(std::function<void(const v1::Event&)> listener) { on_event_ = std::move(listener); }

 private:
  void announce(const v1::Event& event) const;
  Result<> restart(const std::string& name);

  Store store_;
  core::Cluster cluster_;
  std::map<std::string, std::map<uint32_t, v1::Launch>> launches_;
  std::set<std::string> unstored_;
  std::map<std::string, Error> blocked_;
  std::function<void()> on_commit_ = [] {};
  std::function<void(const v1::Event&)> on_event_ = [](const v1::Event& /*event*/) {};
};

}  // namespace sparkd::daemon
