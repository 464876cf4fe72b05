// The simulation of two deployments with one replica each, on up to three nodes.
#include "tests/core/control/simulation/sim_cluster.h"

namespace sparkd::test {
namespace {

class SingleReplicas : public SimCluster {
 public:
  SingleReplicas(uint64_t seed, Tally& counts) : SimCluster(seed, counts) {
    // The second is in use through the gateway, and its updates take new ports, so they overlap.
    cluster.usage.deployments[names_[1]].since_last_request = 0s;
    for (auto& [id, node] : nodes) node.has_python = seed % 2 == 0;
  }

 protected:
  // The last order that the controller acknowledged.
  struct Order {
    enum class Kind : unsigned char { kServe, kStop, kRemove };
    Kind kind = Kind::kRemove;
    std::string attempt;
  };

  bool is_wanted(const std::string& attempt) const override {
    return std::ranges::any_of(orders_, [&](const auto& it) { return it.second.attempt == attempt; });
  }

  void inspect(const Change& change) override {
    for (const v1::Group& group : change.workload.groups()) {
      const v1::Attempt& attempt = group.attempt();
      if (!attempt.follows().empty() && is_wanted(attempt.follows()))
        orders_[change.workload.name()].attempt = attempt.id();
      const v1::Attempt& latest = group.has_next() ? group.next() : attempt;
      if (!latest.replaces().empty() && is_wanted(latest.replaces()))
        orders_[change.workload.name()].attempt = latest.id();
    }
  }

  // The launch is made directly, as resolving a recipe would take most of the time.
  Result<Decision> run_anew(const std::string& name) {
    v1::Launch made = launch_of(1 + dice.below(3), name == names_[0] ? 8000 : 8001 + orders);
    made.set_command("vllm serve m --gpu-memory-utilization 0.1");
    made.mutable_supervision()->set_max_restarts(kBudget);
    Decision decision(TRY(run_workload(cluster, name, made, TRY(attempt_inputs()))));
    Change& change = decision.changes.front();
    change.revision.emplace().set_number(change.workload.last_revision());
    *change.revision->mutable_launch() = made;
    return decision;
  }

  void give_an_order() override {
    const std::string& name = names_[dice.below(names_.size())];
    const size_t roll = orders_.contains(name) ? dice.below(10) : 0;
    const Result<Decision> decision = roll < 5   ? run_anew(name)
                                      : roll < 6 ? start_deployment(cluster, *this, name)
                                      : roll < 8 ? restart_deployment(cluster, *this, name, false)
                                      : roll < 9 ? stop_deployment(cluster, name)
                                                 : remove_deployment(cluster, name);
    if (!decision || !loop->commit(decision->changes)) return;
    const bool already_removed = orders_[name].kind == Order::Kind::kRemove && roll == 8;
    orders_[name] = {roll < 8                       ? Order::Kind::kServe
                     : roll < 9 && !already_removed ? Order::Kind::kStop
                                                    : Order::Kind::kRemove,
                     decision->reply.attempt()};
  }

  void check_outcome() override {
    for (const auto& [name, order] : orders_) check_order(name, order);
  }

  void check_order(const std::string& name, const Order& order) {
    const std::multiset<std::string> alive = running(name);
    for (const auto& [id, node] : nodes) {
      const auto of_this_name = [&](const auto& it) { return it.second.report().workload() == name; };
      require(order.kind != Order::Kind::kRemove || std::ranges::none_of(node.disk, of_this_name),
              "a removed workload left a record");
    }
    const auto statuses = workload_statuses(cluster, 0);
    const auto status = std::ranges::find(statuses, name, &v1::WorkloadStatus::name);
    require((status == statuses.end()) == (order.kind == Order::Kind::kRemove),
            "the workload's existence is not as ordered");
    if (order.kind != Order::Kind::kServe) {
      require(alive.empty() && (order.kind == Order::Kind::kRemove || status->phase() == v1::Phase::STOPPED),
              "an acknowledged stop was lost");
      return;
    }
    const v1::GroupStatus& first = status->groups(0);
    const bool ready = status->phase() == v1::Phase::READY;
    require(alive.size() == alive.count(first.attempt()), "an attempt that nobody wants still runs");
    require(std::ssize(alive) == (ready ? first.ranks_size() : 0), "the status and the nodes disagree");
    if (!doomed.contains(order.attempt)) {
      require(ready && first.attempt() == order.attempt, "an acknowledged start was lost");
      ++tally["served"];
      return;
    }
    require(status->has_fault() && (ready || status->phase() == v1::Phase::FAILED), "a failure went unreported");
    const v1::Group& group = **find_target(cluster, name);
    require(ready || group.attempt().reached() != v1::Attempt::READY || restarts_left(group) == 0 ||
                group.recovery().strikes() >= kMaxStrikes,
            "a group that had served was left failed for no reason");
  }

 private:
  const Strings names_{"first", "second"};
  std::map<std::string, Order> orders_;
};

TEST(Simulation, KeepsItsPromisesThroughFaults) {
  simulate<SingleReplicas>(schedule_count(),
                           "slow-start served replacing overlap rejected failed recovered gave-up stall crash hang "
                           "reboot guard unclean_reboot drain node-offline store-failed plain-start standby promotion");
}

}  // namespace
}  // namespace sparkd::test
