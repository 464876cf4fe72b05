// The real reconciler and the real rank lifecycle, joined by a network that loses, delays and repeats messages, while
// daemons crash and stall, machines reboot, engines exit, hang or are merely slow, and a user gives orders.
#include <algorithm>
#include <future>

#include "core/reconcile/intent.h"
#include "core/reconcile/reconcile.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/status.h"
#include "core/reconcile/timers.h"
#include "core/reconcile/timing.h"
#include "tests/core/reconcile/simulation/sim_engine.h"
#include "tests/support/cluster.h"
#include "tests/support/properties.h"

namespace sparkd::test {
namespace {

using namespace core;
using namespace std::chrono_literals;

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

// How often each event, each cause of a restart and each ending was seen.
using Tally = std::map<std::string, int>;

// Since the user last had the group started.
struct Ledger {
  uint32_t releases = 0;  // Of restarts.
  uint32_t strikes = 0;
  bool served = false;
};

class Simulation {
 public:
  Simulation(uint64_t seed, Tally& tally) : dice_(seed), tally_(tally) {
    for (auto& [id, view] : cluster_.nodes) {
      nodes_[id];
      view.report.mutable_health()->set_memory_total_bytes(uint64_t{1} << 40U);
      view.report.mutable_health()->set_memory_available_bytes(uint64_t{1} << 40U);
    }
    // The second is in use through the gateway, and its updates take new ports, so they overlap.
    cluster_.usage.deployments[names_[1]].since_last_request = 0s;
  }

  void run() {
    constexpr int kFaultySteps = 160;
    constexpr int kMostCalmRounds = 60;
    for (int step = 0; step < kFaultySteps; ++step) faulty_step();
    faulty_ = false;
    cluster_.usage.requests.clear();
    for (int round = 0, still = 0; still < 2; ++round) {
      require(round < kMostCalmRounds, "the cluster does not come to rest");
      const int before = deeds_;
      for (auto& [id, node] : nodes_) calm_round(id);
      const bool waits = awaits_time();
      if (waits) pass_time(30s);
      still = waits || deeds_ != before ? 0 : still + 1;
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
      reboot(id);
    } else if (roll < 14) {
      harm_an_engine(nodes_[id]);
    } else if (roll < 19 || orders_ == 0) {
      give_an_order();
    } else if (roll < 36) {
      pass_time(2s * (1 + dice_.below(30)));
    } else if (roll < 110) {
      calm_round(id);
    } else if (roll < 125) {
      send(id);
    } else if (roll < 160) {
      receive(id);
    } else {
      work(id);
    }
  }

  bool is_loading(const std::string& attempt) const {
    return slow_starts_.contains(attempt) && now_ < slow_starts_.at(attempt).until;
  }

  bool awaits_time() const {
    const auto hangs = [&](const auto& it) {
      return it.second.alive &&
             (is_loading(it.first) || (engines_.contains(it.first) && engines_.at(it.first).hangs()));
    };
    const auto is_pending = [](const v1::Group& it) { return it.recovery().pending(); };
    return std::ranges::any_of(nodes_,
                               [&](const auto& it) { return std::ranges::any_of(it.second.sandboxes, hangs); }) ||
           std::ranges::any_of(cluster_.workloads,
                               [&](const auto& it) { return std::ranges::any_of(it.second.groups(), is_pending); });
  }

  // The controller may sleep through it, and then wakes to the reports that it had before.
  void pass_time(std::chrono::milliseconds span) {
    const bool stalled = faulty_ && dice_.percent(20);
    for (const auto end = now_ + span; now_ < end;) {
      now_ += 2s;
      for (auto& [attempt, engine] : engines_) engine.live(dice_, now_);
      for (auto& [id, node] : nodes_) feel_pulses(id, node);
      if (!stalled) advance_timers(cluster_, 2s);
    }
    if (stalled) advance_timers(cluster_, span + 2s);
    tally_["stall"] += stalled ? 1 : 0;
    settle();
  }

  void feel_pulses(const std::string& id, SimNode& node) {
    for (const auto& [group, rank] : node.agent.all()) {
      if (is_loading(rank.attempt()) && rank.phase() == v1::RankReport::RUNNING)
        slow_starts_.at(rank.attempt())
            .show(node.pulses.try_emplace(rank.attempt(), now_).first->second, first_nodes_[rank.attempt()] == id,
                  now_);
      const auto engine = engines_.find(rank.attempt());
      if (engine == engines_.end() || rank.phase() < v1::RankReport::RUNNING || rank.phase() > v1::RankReport::READY)
        continue;
      engine->second.show(node.pulses.try_emplace(rank.attempt(), now_).first->second,
                          first_nodes_[rank.attempt()] == id, now_);
    }
  }

  void reboot(const std::string& id) {
    const bool all = dice_.percent(30);
    const bool clean = dice_.percent(40);
    for (auto& [other, node] : nodes_) {
      if (!all && other != id) continue;
      // Whatever it had been told to run is lost, whether its sandbox was up yet or not.
      for (const auto& [group, record] : node.disk) doomed_.insert(record.report().attempt());
      node.reboot(clean);
      disconnect(other);
    }
    if (all || id == nodes_.begin()->first) restart_controller();
  }

  void calm_round(const std::string& id) {
    send(id);
    while (!streams_[id].down.in_flight.empty() || !streams_[id].up.in_flight.empty()) receive(id);
    for (int task = 0; task < 8; ++task) work(id);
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
      view.report.clear_ranks();
      disconnect(id);
    }
    cluster_.timers.clear();
  }

  void harm_an_engine(SimNode& node) {
    for (auto& [attempt, sandbox] : node.sandboxes) {
      if (!sandbox.alive || dice_.percent(30)) continue;
      doomed_.insert(attempt);
      if (engines_.contains(attempt) && dice_.percent(40)) {
        engines_.at(attempt).hang(dice_);
        continue;
      }
      sandbox.alive = false;
      sandbox.ending = dice_.percent(40) ? v1::GUARD : v1::CRASH;
    }
  }

  void send(const std::string& id) {
    SimNode& node = nodes_[id];
    v1::NodeReport report;
    for (v1::RankReport& rank : node.agent.reports()) {
      if (const auto pulse = node.pulses.find(rank.attempt());
          pulse != node.pulses.end() && rank.phase() < v1::RankReport::ENDED)
        *rank.mutable_vitals() = pulse->second.vitals(now_);
      *report.add_ranks() = std::move(rank);
    }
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
    *cluster_.nodes[id].report.mutable_ranks() = report->ranks();
    cluster_.nodes[id].online = true;
    settle();
  }

  void settle() {
    for (const std::string& name : names_) {
      if (!cluster_.workloads.contains(name)) continue;
      if (auto change = reconcile(cluster_.workloads[name], cluster_)) commit(*std::move(change));
    }
    for (const std::string& name : due_restarts(cluster_)) restart(name);
  }

  void restart(const std::string& name) {
    const v1::Group failed = **find_target(cluster_, name);
    const std::string& attempt = failed.attempt().id();
    require(doomed_.contains(attempt), "a healthy group was restarted");
    require(ledgers_[failed.id()].served, "a revision that was never ready was retried");
    for (const auto& [id, node] : nodes_)
      require(!node.sandboxes.contains(attempt) || !node.sandboxes.at(attempt).alive,
              "a restart began beside an old rank");
    const AttemptInputs inputs{"", fmt::format("r{}", ++restarts_)};
    const std::optional<Change> change = begin_restart(cluster_, name, launch_for(name, failed.nodes_size()), inputs);
    if (!change || !commit(*change) || (*find_target(cluster_, name))->attempt().id() != inputs.attempt_id) return;
    ++tally_[name_of(failed.attempt().ending())];
    if (wishes_[name].attempt == attempt) wishes_[name].attempt = inputs.attempt_id;
  }

  bool commit(Change change) {
    if (faulty_ && dice_.percent(5)) return false;  // The database refuses.
    ++deeds_;
    stamp_stages(change.workload, 1 + now_.count());
    for (v1::Group& group : *change.workload.mutable_groups()) {
      audit(group);
      slim(*group.mutable_attempt());
      if (group.has_next()) slim(*group.mutable_next());
    }
    apply(cluster_, change);
    for (const v1::Event& event : change.events) ++tally_[event.type()];
    return true;
  }

  // Copying commands and variables would take most of the time.
  static void slim(v1::Attempt& attempt) {
    for (v1::RankPlan& rank : *attempt.mutable_plan()->mutable_ranks()) {
      const bool probed = rank.release().has_probe();
      const std::string url = rank.release().probe().base_url();
      rank.clear_release();
      if (probed) rank.mutable_release()->mutable_probe()->set_base_url(url);
      rank.mutable_spec()->clear_env();
      rank.mutable_spec()->clear_step_env();
      rank.mutable_spec()->clear_caches();
      rank.mutable_spec()->clear_rdma_device_files();
    }
  }

  // No schedule lasts long enough for strikes to be forgotten, and each ten minutes may give one restart back.
  void audit(const v1::Group& group) {
    const v1::Attempt& attempt = group.attempt();
    Ledger& ledger = ledgers_[group.id()];
    ledger.served = ledger.served || attempt.reached() == v1::Attempt::READY;
    if (attempt.reached() == v1::Attempt::PREPARING) return;
    if (attempt.overlaps() && overlapping_.insert(attempt.id()).second) ++tally_["overlap"];
    if (faulty_ && attempt.stage() == v1::Attempt::READY && dice_.percent(20))
      cluster_.usage.requests[attempt.id()] = 1;
    if (!group.has_next() && attempt.ending() >= v1::GUARD && struck_.insert(attempt.id()).second) ++ledger.strikes;
    if (attempt.stage() == v1::Attempt::READY && !engines_.contains(attempt.id())) {
      engines_[attempt.id()].alone = group.nodes_size() == 1;
      engines_[attempt.id()].has_metrics = dice_.percent(60);
    }
    if (faulty_ && !first_nodes_.contains(attempt.id()) && dice_.percent(10))
      slow_starts_[attempt.id()] = {static_cast<SimSlowStart::Work>(dice_.below(4)), now_ + 8min};
    if (!first_nodes_.emplace(attempt.id(), group.nodes(0)).second || attempt.follows().empty()) return;
    require(group.recovery().spent() > 0, "a release was stored without its charge");
    require(++ledger.releases <= kBudget + (now_ / kHealthyPeriod), "the budget was overdrawn");
    require(ledger.strikes < kMostStrikes, "a group that took its machine down twice was released again");
  }

  v1::Launch launch_for(const std::string& name, size_t nodes) const {
    v1::Launch launch = launch_of(nodes, name == names_[0] ? 8000 : 8001 + orders_);
    launch.set_command("vllm serve m --gpu-memory-utilization 0.1");
    launch.mutable_supervision()->set_max_restarts(kBudget);
    return launch;
  }

  void work(const std::string& id) {
    SimNode& node = nodes_[id];
    std::vector<std::pair<std::string, Task>> wanted;
    for (const auto& [group, rank] : node.agent.all()) {
      const auto sandbox = node.sandboxes.find(rank.attempt());
      const bool alive = sandbox != node.sandboxes.end() && sandbox->second.alive;
      for (const Task task : rank.tasks()) {
        if (task != Task::kWatch || !alive) wanted.emplace_back(group, task);
      }
    }
    if (wanted.empty()) return;
    const auto [group, task] = wanted[dice_.below(wanted.size())];
    const Rank& rank = node.agent.all().at(group);
    const std::string attempt = rank.attempt();
    if (task == Task::kStop)
      require(!is_wanted(attempt) || doomed_.contains(attempt), "a healthy, wanted attempt was stopped");
    if (task == Task::kProbe && is_loading(attempt)) return;
    const auto outcome = node.perform(rank, task);
    node.check(overlapping_);
    if (!outcome) return;
    ++deeds_;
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
    const std::string& name = names_[dice_.below(names_.size())];
    const AttemptInputs inputs{fmt::format("g{}", orders_), fmt::format("a{}", orders_)};
    ++orders_;
    const size_t roll = wishes_.contains(name) ? dice_.below(10) : 0;
    const auto target = find_target(cluster_, name);
    const v1::Launch launch = launch_for(name, roll < 5 || !target ? 1 + dice_.below(3) : (*target)->nodes_size());
    const Result<Intent> intent = roll < 5   ? run_workload(cluster_, name, launch, inputs)
                                  : roll < 6 ? start_workload(cluster_, name, launch, inputs)
                                  : roll < 8 ? restart_workload(cluster_, name, launch, inputs)
                                  : roll < 9 ? stop_workload(cluster_, name)
                                             : remove_workload(cluster_, name);
    if (!intent || (intent->change && !commit(*intent->change))) return;
    if (const auto started = find_target(cluster_, name); started && intent->attempt == inputs.attempt_id)
      ledgers_[(*started)->id()] = {.served = ledgers_[(*started)->id()].served};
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
      require(running.empty() && (wish.kind == Wish::Kind::kRemove || status->phase() == v1::Phase::STOPPED),
              "an acknowledged stop was lost");
      return;
    }
    const v1::GroupStatus& first = status->groups(0);
    const bool ready = status->phase() == v1::Phase::READY;
    require(running.size() == running.count(first.attempt()), "an attempt that nobody wants still runs");
    require(std::ssize(running) == (ready ? first.ranks_size() : 0), "the status and the nodes disagree");
    if (!doomed_.contains(wish.attempt)) {
      require(ready && first.attempt() == wish.attempt, "an acknowledged start was lost");
      ++tally_["served"];
      return;
    }
    require(status->has_fault() && (ready || status->phase() == v1::Phase::FAILED), "a failure went unreported");
    const v1::Group& group = **find_target(cluster_, name);
    require(ready || group.attempt().reached() != v1::Attempt::READY || restarts_left(group) == 0 ||
                group.recovery().strikes() >= kMostStrikes,
            "a group that had served was left failed for no reason");
  }

  static const Cluster& three_sparks() {
    static const Cluster cluster = cluster_of(3);
    return cluster;
  }

  static constexpr uint32_t kBudget = 2;
  const Strings names_{"first", "second"};
  Dice dice_;
  Tally& tally_;
  Cluster cluster_ = three_sparks();
  std::map<std::string, SimNode> nodes_;
  std::map<std::string, Stream> streams_;
  std::map<std::string, Wish> wishes_;
  std::set<std::string> doomed_;  // Attempts of which a rank was killed, or that hang.
  std::set<std::string> struck_;
  std::set<std::string> overlapping_;
  std::map<std::string, SimEngine> engines_;         // By attempt, once it has been ready.
  std::map<std::string, SimSlowStart> slow_starts_;  // By attempt.
  std::map<std::string, std::string> first_nodes_;   // By attempt, once it has been released.
  std::map<std::string, Ledger> ledgers_;            // By group.
  std::chrono::milliseconds now_{};
  int deeds_ = 0;
  int restarts_ = 0;
  int orders_ = 0;
  bool faulty_ = true;
};

Tally run_schedules(uint64_t first, uint64_t count) {
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    try {
      Simulation(seed, tally).run();
    } catch (const std::logic_error& broken) {
      ADD_FAILURE() << "SPARKD_SEED=" << seed << ": " << broken.what();
      break;
    }
  }
  return tally;
}

TEST(Simulation, KeepsItsPromisesThroughFaults) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  constexpr int kSchedules = 300;
#else
  constexpr int kSchedules = 10'000;
#endif
  auto second_half = std::async(std::launch::async, run_schedules, first_seed() + (kSchedules / 2), kSchedules / 2);
  Tally tally = run_schedules(first_seed(), kSchedules / 2);
  for (const auto& [what, count] : second_half.get()) tally[what] += count;
  // Schedules that reach none of these would prove nothing.
  for (const std::string& what : words_of("slow-start served replacing overlap rejected failed recovered gave-up stall "
                                          "crash hang reboot guard unclean_reboot")) {
    EXPECT_GT(tally[what], kSchedules / 100) << what;
    RecordProperty(what, tally[what]);
  }
}

}  // namespace
}  // namespace sparkd::test
