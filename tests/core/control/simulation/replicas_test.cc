// The simulation of a deployment whose replicas are rolled and rolled back, beside two that load on demand and do not
// fit on their node together. Every recipe asks for port 8000.
#include "core/control/rollout.h"
#include "tests/core/control/simulation/sim_cluster.h"
#include "tests/support/results.h"

namespace sparkd::test {
namespace {

class Replicas : public SimCluster {
 public:
  Replicas(uint64_t seed, Tally& counts) : SimCluster(seed, counts) {
    faulty_steps = 320;
    cluster.usage.deployments[name_].since_last_request = 0s;
  }

 protected:
  // A replica that is replaced is no longer wanted, which only the outcome can tell.
  bool is_wanted(const std::string& /*attempt*/) const override { return false; }

  void give_an_order() override {
    if (orders > 0 && dice.percent(35)) {
      ask_for_a_sleeper();
      return;
    }
    const size_t roll = cluster.workloads.contains(name_) ? dice.below(10) : 0;
    const size_t count = 1 + dice.below(3);
    v1::DeployRequest request =
        request_of(name_, fmt::format("m{}", orders), settings(fmt::format("replicas: {}", count)));
    request.set_rolls_back(dice.percent(30));
    const Result<Decision> decision = roll < 5   ? run_deployment(cluster, *this, request)
                                      : roll < 7 ? roll_back_deployment(cluster, *this, name_, 0)
                                      : roll < 8 ? start_deployment(cluster, *this, name_)
                                      : roll < 9 ? restart_deployment(cluster, *this, name_, false)
                                                 : stop_deployment(cluster, name_);
    if (!decision) return;
    ordering_ = true;
    const bool acknowledged = loop->commit(decision->changes).has_value();
    ordering_ = false;
    if (!acknowledged) return;
    stopped_ = roll == 9;
    if (roll >= 5 && roll < 7) last_good_.clear();  // A rollback from a good revision goes to the one before.
    last_run_ = roll < 5 ? Run{fmt::format("m{}", orders), count, doomed.size(), tally["rollout-failed"]} : Run();
  }

  static std::string settings(const std::string& own) { return fmt::format("{}, max_restarts: {}", own, kBudget); }

  void ask_for_a_sleeper() {
    const std::string name = dice.percent(50) ? "sleeper-a" : "sleeper-b";
    if (!cluster.workloads.contains(name)) {
      v1::DeployRequest request = request_of(name, "m", settings("on_demand: true"), 0.6);
      request.set_may_sleep(true);
      request.mutable_bundle()->mutable_options()->add_nodes("spark-1");
      (void)run_deployment(cluster, *this, request).and_then([&](const Decision& it) { return loop->apply(it); });
    }
    std::erase_if(cluster.usage.deployments, [&](const auto& it) { return it.first != name_; });
    cluster.usage.deployments[name].waiting = 1;
  }

  void inspect(const Change& change) override {
    const v1::Workload& workload = change.workload;
    const auto has_event = [&](EventType type) {
      return std::ranges::any_of(change.events, [&](const v1::Event& it) { return has_type(it, type); });
    };
    if (has_event(EventType::kEvicted)) {
      require(workload.serving().on_demand(), "a deployment that does not load on demand was evicted");
      const std::string& attempt = find_group(workload, v1::Group::TARGET)->attempt().id();
      require(!cluster.usage.requests.contains(attempt) || doomed.contains(attempt),
              "a deployment was evicted with requests in flight");
    }
    if (deployment_of(workload) != name_) {
      if (serving_group(workload) != nullptr) cluster.usage.deployments.erase(workload.name());
      return;
    }
    if (change.revision && change.revision->launch().port() != 8000) ++tally["other-port"];
    if (!ordering_ && workload.name() == name_) check_turn(workload);
    if (workload.name() == name_) turns_ = {workload.rollout().id(), turns_taken(workload.rollout())};
    const Strings names = replicas_of(cluster, name_);
    const auto serves_it = [&](const std::string& it) { return is_ready(it) && mark_of(it) == mark_of(name_); };
    if (std::ranges::all_of(names, serves_it) && !cluster.workloads.at(name_).uneven()) last_good_ = mark_of(name_);
  }

  static ptrdiff_t turns_taken(const v1::Rollout& rollout) {
    return std::ranges::count(rollout.replicas(), true, &v1::Rollout::Replica::has_reply);
  }

  bool is_ready(const std::string& name) const {
    const auto target = find_target(cluster, name);
    return target && (*target)->attempt().stage() == v1::Attempt::READY;
  }

  void check_turn(const v1::Workload& first) {
    const v1::Rollout& rollout = first.rollout();
    const auto taken = static_cast<int>(turns_taken(rollout));
    if (rollout.id() != turns_.first || taken == turns_.second ||
        !is_replaced_while_serving(rollout.replicas(taken - 1).name()))
      return;
    ++tally["rolled"];
    for (int index = 0; index < taken - 1; ++index)
      require(rollout.replicas(index).optional() || is_ready(rollout.replicas(index).name()),
              "a replica that served was replaced before the earlier ones were ready");
  }

  // Whether the replica has a serving group that is being replaced.
  bool is_replaced_while_serving(const std::string& name) {
    const auto found = cluster.workloads.find(name);
    if (found == cluster.workloads.end()) return false;
    return std::ranges::any_of(found->second.groups(), [](const v1::Group& it) {
      return it.role() == v1::Group::PREDECESSOR && it.attempt().stage() == v1::Attempt::READY;
    });
  }

  void require_all_on(const std::string& mark, const char* what) {
    for (const std::string& replica : replicas_of(cluster, name_))
      require(mark_of(replica) == mark && is_ready(replica) && running(replica).size() == 1, what);
  }

  void check_outcome() override {
    if (!cluster.workloads.contains(name_)) return;
    const Strings names = replicas_of(cluster, name_);
    require(!is_rolling_out(cluster.workloads.at(name_)), "a rollout never ended");
    for (const std::string& replica : names) {
      require(!stopped_ || running(replica).empty(), "an acknowledged stop was lost");
      require(cluster.workloads.at(name_).uneven() || mark_of(replica) == mark_of(name_),
              "the replicas are on two revisions, and nothing says so");
    }
    // With no engine harmed since, only a node that was offline at a replica's turn can fail a rollout.
    if (last_run_.replicas > 0 && doomed.size() == last_run_.doomed && tally["rollout-failed"] == last_run_.failed) {
      require_all_on(last_run_.mark, "an acknowledged run was lost");
      require(names.size() == last_run_.replicas, "the number of replicas is not as ordered");
      ++tally["served"];
    }
    if (!cluster.workloads.at(name_).uneven() || last_good_.empty()) return;
    const std::string good = last_good_;
    require(loop->apply(must(roll_back_deployment(cluster, *this, name_, 0))).has_value(), "a rollback was refused");
    come_to_rest();
    require_all_on(good, "a rollback after an unfinished rollout missed the last good revision");
    ++tally["mended"];
  }

 private:
  struct Run {
    std::string mark;
    size_t replicas = 0;
    size_t doomed = 0;  // How many attempts had been harmed by then, and how many rollouts had failed.
    int failed = 0;
  };

  const std::string name_ = "rolled";
  Run last_run_;           // Unset if another order has come since.
  std::string last_good_;  // The mark that last served on every replica.
  std::pair<std::string, ptrdiff_t> turns_;
  bool ordering_ = false;
  bool stopped_ = false;
};

TEST(Simulation, RollsRollsBackAndEvictsThroughFaults) {
  simulate<Replicas>(schedule_count() / 10,
                     "rolled rollout-done rollout-failed rollback mended served drain other-port move wanted evicted");
}

}  // namespace
}  // namespace sparkd::test
