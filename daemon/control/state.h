#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/control/control_loop.h"
#include "core/model/secrets.h"
#include "daemon/store/store.h"

namespace sparkd::daemon {

// The cluster as the controller knows it, and the control loop's edge to the store, the clock and the agents. It
// belongs to the controller's loop.
class State final : public core::Effects {
 public:
  // While it lives, the events of commands say that the caller asked for them. Those of the control loop do not.
  class Acting {
   public:
    Acting(State& state, const std::string& caller) : state_(state) { state_.caller_ = caller; }
    Acting(const Acting&) = delete;
    Acting& operator=(const Acting&) = delete;
    ~Acting() { state_.caller_.clear(); }

   private:
    State& state_;
  };

  State(Store store, core::Cluster cluster) : store_(std::move(store)), cluster_(std::move(cluster)) {}
  // Only a State that has not been used yet may be moved.
  State(State&& other) noexcept : State(std::move(other.store_), std::move(other.cluster_)) {}

  const core::Cluster& cluster() const { return cluster_; }
  core::NodeView& node(const std::string& id) { return cluster_.nodes[id]; }
  Store& store() { return store_; }
  core::ControlLoop& loop() { return loop_; }
  // Commits what one of core's commands decides, such as core::stop_deployment.
  Result<v1::IntentReply> apply(Result<core::Decision> decision);

  Result<const v1::Launch*> launch(const std::string& workload, uint32_t revision) override;
  Result<v1::Revision> revision(const std::string& workload, uint32_t number) override {
    return store_.revision(workload, number);
  }
  Result<std::map<uint32_t, v1::Outcome>> outcomes(const std::string& workload) override {
    return store_.outcomes(workload);
  }
  Result<core::AttemptInputs> attempt_inputs() override;
  int64_t unix_ms() override;
  Result<> save(std::span<const core::Change> changes) override { return store_.save(changes); }
  void publish(std::span<const core::Change> changes) override;
  Result<core::Environment> secrets() const;
  // Masks the stored secrets' values in any text.
  Result<core::Masker> masker() const;

  Result<> end_hold();
  Result<> remove_node(const std::string& id);
  // The change takes effect only if it can be stored.
  Result<> change_node(const std::string& id, const std::function<void(v1::Node&)>& change);
  Result<> configure(const v1::ClusterSettings& settings);
  // Brings the list of the cluster's addresses up to date, with those of this machine.
  void note_addresses(const core::Strings& of_head, const core::Strings& controllers);
  void note_usage(core::Usage usage) { cluster_.usage = std::move(usage); }
  void show_image_copies(const std::string& attempt, const std::vector<v1::Transfer>& transfers) {
    cluster_.image_copies = {{attempt, transfers}};
    on_commit_();
  }
  // No request loads a model for ten minutes, or until the controller ends.
  void suspend_loading() { cluster_.loading_resumes = cluster_.uptime + std::chrono::minutes(10); }
  void record(core::EventType type, const std::string& node, const std::string& message, v1::Event::Severity severity);
  void record(const v1::Event& event) override;

  // The commit listener is called after each change of intent.
  void on_commit(std::function<void()> listener) { on_commit_ = std::move(listener); }
  void on_event(std::function<void(const v1::Event&)> listener) { on_event_ = std::move(listener); }

 private:
  void announce(const v1::Event& event) const;

  Store store_;
  std::string caller_;
  core::Cluster cluster_;
  std::map<std::string, std::map<uint32_t, v1::Launch>> launches_;
  core::ControlLoop loop_{cluster_, *this};
  std::function<void()> on_commit_ = [] {};
  std::function<void(const v1::Event&)> on_event_ = [](const v1::Event& /*event*/) {};
};

}  // namespace sparkd::daemon
