// The real reconciler and the real rank lifecycle, joined by a network that loses, delays and repeats messages, while
// daemons crash, engines exit and a user gives orders.
#include <algorithm>

#include "core/reconcile/intent.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/status.h"
#include "tests/core/simulation/sim_node.h"
#include "tests/support/cluster.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;

// Numbered snapshots on their way over one stream.
template <typename Message>
struct Wire {
  std::vector<Message> in_flight;
  uint64_t sent = 0;

  void send(Message message) {
    message.set_sequence(++sent);
    in_flight.push_back(std::move(message));
  }

  std::optional<Message> deliver(Dice& dice, bool faulty) {
    if (in_flight.empty()) return std::nullopt;
    const auto chosen = in_flight.begin() + static_cast<ptrdiff_t>(faulty ? dice.below(in_flight.size()) : 0);
    Message message = *chosen;
    if (!faulty || !dice.percent(20)) in_flight.erase(chosen);
    if (faulty && dice.percent(20)) return std::nullopt;
    return message;
  }
};

struct Stream {
  Wire<v1::DesiredState> down;
  Wire<v1::NodeReport> up;
  uint64_t received = 0;
};

// The last order that the controller acknowledged.
struct Wish {
  enum class Kind : unsigned char { kServe, kStop, kRemove };
  Kind kind = Kind::kRemove;
  std::string attempt;
};

struct Tally {
  int served = 0;
  int replaced = 0;
  int rejected = 0;
  int failed = 0;
};

class Simulation {
 public:
  Simulation(uint64_t seed, Tally& tally)
      : dice_(seed), tally_(tally), cluster_(cluster_of(3)), sparks_(cluster_.nodes) {
    for (const auto& [id, view] : sparks_) nodes_[id];
  }

  void run() {
    constexpr int kFaultySteps = 500;
    constexpr int kCalmRounds = 30;
    for (int step = 0; step < kFaultySteps; ++step) faulty_step();
    faulty_ = false;
    for (int round = 0; round < kCalmRounds; ++round) {
      for (auto& [id, node] : nodes_) calm_round(id);
    }
    for (const auto& [name, wish] : wishes_) check_wish(name, wish);
  }

 private:
  void faulty_step() {
    const std::string& id = std::next(nodes_.begin(), static_cast<ptrdiff_t>(dice_.below(nodes_.size())))->first;
    const size_t roll = dice_.below(200);
    if (roll < 1) {
      restart_controller();
    } else if (roll < 3) {
      restart_agent(id);
    } else if (roll < 5) {
      disconnect(id);
    } else if (roll < 7) {
      kill_an_engine(nodes_[id]);
    } else if (roll < 15) {
      give_an_order();
    } else if (roll < 30) {
      calm_round(id);
    } else if (roll < 60) {
      send(id);
    } else if (roll < 130) {
      receive(id);
    } else {
      work(id);
    }
  }

  void calm_round(const std::string& id) {
    send(id);
    while (!streams_[id].down.in_flight.empty() || !streams_[id].up.in_flight.empty()) receive(id);
    for (int task = 0; task < 4; ++task) work(id);
  }

  void disconnect(const std::string& id) {
    streams_[id] = {};
    nodes_[id].agent.begin_stream();
    cluster_.nodes[id].online = false;
  }

  void restart_agent(const std::string& id) {
    nodes_[id].restart_agent();
    disconnect(id);
  }

  // Only the workloads are stored.
  void restart_controller() {
    for (auto& [id, view] : cluster_.nodes) {
      view.report.Clear();
      disconnect(id);
    }
  }

  void kill_an_engine(SimNode& node) {
    for (auto& [attempt, sandbox] : node.sandboxes) {
      if (!sandbox.alive || dice_.percent(50)) continue;
      sandbox.alive = false;
      doomed_.insert(attempt);
    }
  }

  void send(const std::string& id) {
    v1::NodeReport report = sparks_.at(id).report;
    for (const v1::RankReport& rank : nodes_[id].agent.reports()) *report.add_ranks() = rank;
    streams_[id].up.send(std::move(report));
    streams_[id].down.send(desired_state(id, cluster_));
  }

  void receive(const std::string& id) {
    Stream& stream = streams_[id];
    if (const auto desired = stream.down.deliver(dice_, faulty_)) {
      nodes_[id].agent.order(*desired);
      nodes_[id].save(dice_, faulty_);
    }
    const auto report = stream.up.deliver(dice_, faulty_);
    if (!report || report->sequence() <= stream.received) return;
    stream.received = report->sequence();
    cluster_.nodes[id].report = *report;
    cluster_.nodes[id].online = true;
    for (const std::string& name : names_) {
      if (!cluster_.workloads.contains(name)) continue;
      if (const auto change = reconcile(cluster_.workloads[name], cluster_)) commit(*change);
    }
  }

  bool commit(const Change& change) {
    if (faulty_ && dice_.percent(5)) return false;  // The database refuses.
    apply(cluster_, change);
    for (const v1::Event& event : change.events) {
      tally_.replaced += event.type() == "replacing" ? 1 : 0;
      tally_.rejected += event.type() == "rejected" ? 1 : 0;
    }
    return true;
  }

  void work(const std::string& id) {
    SimNode& node = nodes_[id];
    std::vector<std::pair<std::string, Task>> wanted;
    for (const auto& [group, rank] : node.agent.all()) {
      for (const Task task : rank.tasks()) wanted.emplace_back(group, task);
    }
    if (wanted.empty()) return;
    const auto [group, task] = wanted[dice_.below(wanted.size())];
    const Rank& rank = node.agent.all().at(group);
    const std::string attempt = rank.attempt();
    if (task == Task::kStop)
      require(!is_wanted(attempt) || doomed_.contains(attempt), "a healthy, wanted attempt was stopped");
    const auto outcome = node.perform(rank, task);
    node.check();
    if (!outcome) return;
    if (faulty_ && dice_.percent(2)) {
      restart_agent(id);  // After the deed, before its record.
      return;
    }
    node.agent.finish(group, attempt, task, *outcome);
    node.save(dice_, faulty_);
  }

  bool is_wanted(const std::string& attempt) const {
    return std::ranges::any_of(wishes_, [&](const auto& it) { return it.second.attempt == attempt; });
  }

  void give_an_order() {
    const size_t which = dice_.below(names_.size());
    const std::string& name = names_[which];
    const Fresh fresh{fmt::format("g{}", orders_), fmt::format("a{}", orders_)};
    ++orders_;
    const size_t roll = dice_.below(10);
    const auto target = find_target(cluster_, name);
    const v1::Launch launch =
        launch_of(roll < 5 || !target ? 1 + dice_.below(3) : (*target)->nodes_size(), 8000 + which);
    const Result<Intent> intent = roll < 5   ? run_workload(cluster_, name, launch, fresh)
                                  : roll < 6 ? start_workload(cluster_, name, launch, fresh)
                                  : roll < 8 ? restart_workload(cluster_, name, launch, fresh)
                                  : roll < 9 ? stop_workload(cluster_, name)
                                             : remove_workload(cluster_, name);
    if (!intent || (intent->change && !commit(*intent->change))) return;
    const bool already_removed = wishes_[name].kind == Wish::Kind::kRemove && roll == 8;
    wishes_[name] = {roll < 8                       ? Wish::Kind::kServe
                     : roll < 9 && !already_removed ? Wish::Kind::kStop
                                                    : Wish::Kind::kRemove,
                     intent->attempt};
  }

  void check_wish(const std::string& name, const Wish& wish) {
    std::multiset<std::string> running;
    for (const auto& [id, node] : nodes_) {
      for (const auto& [attempt, sandbox] : node.sandboxes) {
        if (sandbox.alive && sandbox.workload == name) running.insert(attempt);
      }
      const auto of_this_name = [&](const auto& it) { return it.second.report().workload() == name; };
      require(wish.kind != Wish::Kind::kRemove || std::ranges::none_of(node.disk, of_this_name),
              "a removed workload left a record");
    }
    const auto statuses = workload_statuses(cluster_, 0);
    const auto status = std::ranges::find(statuses, name, &v1::WorkloadStatus::name);
    require((status == statuses.end()) == (wish.kind == Wish::Kind::kRemove),
            "the workload's existence is not as ordered");
    if (wish.kind != Wish::Kind::kServe) {
      require(running.empty() && (wish.kind == Wish::Kind::kRemove || status->phase() == "stopped"),
              "an acknowledged stop was lost");
      return;
    }
    const v1::GroupStatus& first = status->groups(0);
    const bool ready = status->phase() == "ready";
    require(running.size() == running.count(first.attempt()), "an attempt that nobody wants still runs");
    require(std::ssize(running) == (ready ? first.ranks_size() : 0), "the status and the nodes disagree");
    if (doomed_.contains(wish.attempt)) {
      require(status->has_fault() && (ready || status->phase() == "failed"), "a failure went unreported");
      ++tally_.failed;
    } else {
      require(ready && first.attempt() == wish.attempt, "an acknowledged start was lost");
      ++tally_.served;
    }
  }

  const Strings names_{"first", "second"};
  Dice dice_;
  Tally& tally_;
  Cluster cluster_;
  const std::map<std::string, NodeView> sparks_;
  std::map<std::string, SimNode> nodes_;
  std::map<std::string, Stream> streams_;
  std::map<std::string, Wish> wishes_;
  std::set<std::string> doomed_;  // Attempts of which a rank was killed.
  int orders_ = 0;
  bool faulty_ = true;
};

TEST(Simulation, KeepsItsPromisesThroughFaults) {
  constexpr int kSchedules = 500;
  Tally tally;
  for (uint64_t seed = first_seed(); seed < first_seed() + kSchedules; ++seed) {
    ASSERT_NO_THROW(Simulation(seed, tally).run()) << "SPARKD_SEED=" << seed;
  }
  // Schedules that reach none of these would prove nothing.
  EXPECT_GT(tally.served, kSchedules / 2);
  EXPECT_GT(tally.replaced, kSchedules / 20);
  EXPECT_GT(tally.rejected, kSchedules / 200);
  EXPECT_GT(tally.failed, kSchedules / 20);
}

}  // namespace
}  // namespace sparkd::test
