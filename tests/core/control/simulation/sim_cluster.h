#pragma once

#include <algorithm>
#include <future>

#include "core/reconcile/reconcile.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "core/reconcile/timers.h"
#include "tests/core/control/simulation/sim_engine.h"
#include "tests/support/controller.h"
#include "tests/support/properties.h"

// The real control loop and the real rank lifecycle, joined by a network that loses, delays and repeats messages, while
// daemons crash and stall, machines reboot, the database refuses, and engines exit, hang or are merely slow. A scenario
// adds a user who gives orders, and says what must hold once the faults have ended.
namespace sparkd::test {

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

// How often each event, each cause of a restart and each ending was seen.
using Tally = std::map<std::string, int>;

// What a group has been through since the user last had it started.
struct GroupRecord {
  uint32_t releases = 0;  // Those of automatic restarts.
  uint32_t strikes = 0;
};

class SimCluster : public MemoryController {
 public:
  static constexpr uint32_t kBudget = 2;

  SimCluster(uint64_t seed, Tally& counts) : MemoryController(three_sparks()), dice(seed), tally(counts) {
    for (auto& [id, view] : cluster.nodes) {
      nodes[id];
      view.report.mutable_health()->set_memory_total_bytes(kMemory);
      view.report.mutable_health()->set_memory_available_bytes(kMemory);
    }
  }

  void run() {
    for (int step = 0; step < faulty_steps; ++step) faulty_step();
    faulty = false;
    cluster.usage.requests.clear();
    come_to_rest();
    check_outcome();
  }

  Result<> save(std::span<const Change> changes) override {
    if (faulty && dice.percent(5)) return fail("the disk is full");
    return MemoryController::save(changes);
  }

  void publish(std::span<const Change> changes) override {
    ++deeds_;
    for (const Change& change : changes) {
      for (const v1::Event& event : change.events) ++tally[event.type()];
      const auto workload = cluster.workloads.find(change.workload.name());
      if (workload == cluster.workloads.end()) continue;
      for (v1::Group& group : *workload->second.mutable_groups()) {
        audit_fallback(group);
        audit_restart(workload->first, group);
        audit(group);
        slim(*group.mutable_attempt());
        if (group.has_next()) slim(*group.mutable_next());
      }
      inspect(change);
    }
  }

  void record(const v1::Event& event) override { ++tally[event.type()]; }
  int64_t unix_ms() override { return 1 + now_.count() + deeds_; }

 protected:
  virtual void give_an_order() = 0;
  // Whether the user's last order wants the attempt to run.
  virtual bool is_wanted(const std::string& attempt) const = 0;
  // Called with each change once it has taken effect.
  virtual void inspect(const Change& change) = 0;
  virtual void check_outcome() = 0;

  void come_to_rest() {
    constexpr int kMaxCalmRounds = 90;
    for (int round = 0, still = 0; still < 2; ++round) {
      if (round == kMaxCalmRounds) throw std::logic_error("the cluster does not come to rest:" + describe_all());
      const int before = deeds_;
      for (auto& [id, node] : nodes) calm_round(id);
      const bool waits = awaits_time();
      if (waits) pass_time(30s);
      still = waits || deeds_ != before ? 0 : still + 1;
    }
  }

  // The attempts of the workload that are alive, once for each rank. A serving group's standby does not count.
  std::multiset<std::string> running(const std::string& name) const {
    const v1::Group* serving = serving_group(cluster, name);
    const std::string standby = serving != nullptr ? serving->standby().attempt().id() : "";
    std::multiset<std::string> attempts;
    for (const auto& [id, node] : nodes) {
      for (const auto& [attempt, sandbox] : node.sandboxes) {
        if (sandbox.alive && sandbox.workload == name && attempt != standby) attempts.insert(attempt);
      }
    }
    return attempts;
  }

  Dice dice;
  Tally& tally;
  std::map<std::string, SimNode> nodes;
  std::set<std::string> doomed;  // Attempts of which a rank was killed, or that hang.
  int faulty_steps = 160;
  int orders = 0;
  bool faulty = true;

 private:
  static constexpr uint64_t kMemory = uint64_t{1} << 40U;

  // What an attempt takes of each of its nodes once it is released.
  struct Needs {
    double fraction = 0;
    std::map<std::string, std::vector<uint32_t>> ports;  // By node.
  };

  const std::string& any_node() {
    return std::next(nodes.begin(), static_cast<ptrdiff_t>(dice.below(nodes.size())))->first;
  }

  void faulty_step() {
    const std::string& id = any_node();
    const size_t roll = dice.below(200);
    if (roll < 1) {
      restart_controller();
    } else if (roll < 3) {
      restart_agent(id);
    } else if (roll < 5) {
      disconnect(id);
    } else if (roll < 7) {
      reboot(id);
    } else if (roll < 14) {
      harm_an_engine(nodes[id]);
    } else if (roll < 19 || orders == 0) {
      give_an_order();
      ++orders;
    } else if (roll < 36) {
      pass_time(2s * (1 + dice.below(30)));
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
    const auto is_pending = [](const v1::Group& it) {
      return it.recovery().pending() || (it.attempt().awaits_memory() && is_live(it.attempt()));
    };
    return std::ranges::any_of(nodes,
                               [&](const auto& it) { return std::ranges::any_of(it.second.sandboxes, hangs); }) ||
           std::ranges::any_of(cluster.workloads,
                               [&](const auto& it) { return std::ranges::any_of(it.second.groups(), is_pending); });
  }

  // The controller may sleep through it, and then wakes to the reports that it had before.
  void pass_time(std::chrono::milliseconds span) {
    const bool stalled = faulty && dice.percent(20);
    const std::string mute = faulty && dice.percent(10) ? any_node() : "";
    for (const auto end = now_ + span; now_ < end;) {
      now_ += 2s;
      for (auto& [attempt, engine] : engines_) engine.live(dice, now_);
      for (auto& [id, node] : nodes) feel_pulses(id, node);
      // Heartbeats arrive meanwhile, except from a node that is mute.
      for (auto& [id, view] : cluster.nodes) {
        if (view.online && id != mute) view.silence = 0s;
      }
      if (!stalled) advance_timers(cluster, 2s);
    }
    tally["stall"] += stalled ? 1 : 0;
    loop->tick(stalled ? span + 2s : 0s);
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
    const bool all = dice.percent(30);
    const bool clean = dice.percent(40);
    for (auto& [other, node] : nodes) {
      if (!all && other != id) continue;
      // Whatever it had been told to run is lost, whether its sandbox was up yet or not.
      for (const auto& [group, record] : node.disk) doomed.insert(record.report().attempt());
      node.reboot(clean);
      disconnect(other);
    }
    if (all || id == nodes.begin()->first) restart_controller();
  }

  void calm_round(const std::string& id) {
    send(id);
    while (!streams_[id].down.in_flight.empty() || !streams_[id].up.in_flight.empty()) receive(id);
    for (int task = 0; task < 8; ++task) work(id);
  }

  void disconnect(const std::string& id) {
    streams_[id] = {};
    nodes[id].agent.begin_stream();
    cluster.nodes[id].online = false;
  }

  void restart_agent(const std::string& id) {
    nodes[id].restart_agent();
    disconnect(id);
  }

  // Only the workloads and their revisions are stored.
  void restart_controller() {
    for (auto& [id, view] : cluster.nodes) {
      view.report.clear_ranks();
      view.silence.reset();
      disconnect(id);
    }
    cluster.timers.clear();
    cluster.uptime = 0s;
    loop.emplace(cluster, *this);
  }

  void harm_an_engine(SimNode& node) {
    for (auto& [attempt, sandbox] : node.sandboxes) {
      if (!sandbox.alive || dice.percent(30)) continue;
      doomed.insert(attempt);
      if (engines_.contains(attempt) && dice.percent(40)) {
        engines_.at(attempt).hang(dice);
        continue;
      }
      sandbox.alive = false;
      sandbox.ending = dice.percent(40) ? v1::GUARD : v1::CRASH;
    }
  }

  void send(const std::string& id) {
    SimNode& node = nodes[id];
    v1::NodeReport report;
    for (v1::RankReport& rank : node.agent.reports()) {
      if (const auto pulse = node.pulses.find(rank.attempt());
          pulse != node.pulses.end() && rank.phase() < v1::RankReport::ENDED)
        *rank.mutable_vitals() = pulse->second.vitals(now_);
      *report.add_ranks() = std::move(rank);
    }
    report.mutable_health()->set_memory_available_bytes(static_cast<uint64_t>((1 - check_resources(id)) * kMemory));
    streams_[id].up.send(std::move(report));
    streams_[id].down.send(desired_state(id, cluster));
  }

  void receive(const std::string& id) {
    Stream& stream = streams_[id];
    if (const auto desired = stream.down.deliver(dice, faulty)) {
      nodes[id].agent.order(*desired);
      nodes[id].save(dice, faulty);
    }
    const auto report = stream.up.deliver(dice, faulty);
    if (!report || report->sequence() <= stream.received) return;
    stream.received = report->sequence();
    *cluster.nodes[id].report.mutable_ranks() = report->ranks();
    cluster.nodes[id].online = true;
    cluster.nodes[id].silence = 0s;
    cluster.nodes[id].report.mutable_health()->set_memory_available_bytes(report->health().memory_available_bytes());
    loop->settle();
  }

  // A slow start may take twice as long as the last plain one.
  void audit_fallback(const v1::Group& group) {
    const std::string& fast = (group.has_next() ? group.next() : group.attempt()).replaces();
    if (fast.empty()) return;
    require(doomed.contains(fast) || slow_starts_.contains(fast), "a sound fast start was given up");
    require(!group.has_next() || group.attempt().replaces().empty(), "a plain start was replaced by another");
    doomed.insert(fast);
  }

  void audit_restart(const std::string& name, const v1::Group& group) {
    if (group.attempt().reached() == v1::Attempt::READY) served_.emplace(name, group.revision());
    const std::string& failed = group.attempt().follows();
    if (group.attempt().has_fault()) endings_[group.attempt().id()] = group.attempt().ending();
    if (failed.empty() || !restarted_.insert(failed).second) return;
    require(doomed.contains(failed), "a healthy group was restarted");
    require(served_.contains({name, group.revision()}) || endings_[failed] == v1::REBOOT ||
                endings_[failed] == v1::UNCLEAN_REBOOT,
            "a revision that was never ready was retried, and not for a reboot");
    for (const auto& [id, node] : nodes)
      require(!node.sandboxes.contains(failed) || !node.sandboxes.at(failed).alive,
              "a restart began beside an old rank");
    ++tally[name_of(endings_.at(failed))];
  }

  // Copying commands and variables would take most of the time.
  static void slim(v1::Attempt& attempt) {
    for (v1::RankPlan& rank : *attempt.mutable_plan()->mutable_ranks()) {
      const bool probed = rank.release().has_probe();
      const std::string url = rank.release().probe().base_url();
      const bool preloads = rank.release().has_preload();
      rank.clear_release();
      rank.clear_probe_line();
      if (preloads) rank.mutable_release()->mutable_preload();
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
    const std::string& before = attempt.replaces().empty() ? attempt.follows() : attempt.replaces();
    GroupRecord& record =
        records_[origins_.emplace(attempt.id(), before.empty() ? attempt.id() : origins_.at(before)).first->second];
    if (group.has_standby() && !is_live(group.standby().attempt())) ++tally["promotion"];
    if (attempt.reached() == v1::Attempt::PREPARING) return;
    if (const auto [needs, added] = needs_.try_emplace(attempt.id(), Needs{attempt.plan().demand().fraction()});
        added) {
      for (int rank = 0; rank < group.nodes_size(); ++rank) {
        for (const v1::Port& port : attempt.plan().ranks(rank).spec().ports())
          needs->second.ports[group.nodes(rank)].push_back(port.number());
      }
    }
    if (!is_live(attempt) && stopping_since_.emplace(attempt.id(), now_).second && !attempt.has_fault() &&
        cluster.usage.requests.contains(attempt.id()))
      ++tally["drain"];
    if (attempt.overlaps() && overlapping_.insert(attempt.id()).second) ++tally["overlap"];
    if (faulty && attempt.stage() == v1::Attempt::READY && dice.percent(20)) cluster.usage.requests[attempt.id()] = 1;
    if (!group.has_next() && attempt.ending() >= v1::GUARD && struck_.insert(attempt.id()).second) ++record.strikes;
    if (attempt.stage() == v1::Attempt::READY && !engines_.contains(attempt.id())) {
      engines_[attempt.id()].alone = group.nodes_size() == 1;
      engines_[attempt.id()].has_metrics = dice.percent(60);
    }
    if (faulty && !first_nodes_.contains(attempt.id()) && dice.percent(10))
      slow_starts_[attempt.id()] = {static_cast<SimSlowStart::Work>(dice.below(4)), now_ + 8min};
    if (!first_nodes_.emplace(attempt.id(), group.nodes(0)).second || attempt.follows().empty() ||
        !attempt.replaces().empty())
      return;
    require(group.recovery().spent() > 0, "a release was stored without its charge");
    require(++record.releases <= kBudget + (now_ / kHealthyPeriod), "the budget was overdrawn");
    require(record.strikes < kMaxStrikes, "a group that took its machine down twice was released again");
  }

  void work(const std::string& id) {
    SimNode& node = nodes[id];
    std::vector<std::pair<std::string, Task>> wanted;
    for (const auto& [group, rank] : node.agent.all()) {
      const auto sandbox = node.sandboxes.find(rank.attempt());
      const bool alive = sandbox != node.sandboxes.end() && sandbox->second.alive;
      for (const Task task : rank.tasks()) {
        const bool waits = task == Task::kWatch ? alive : task == Task::kPark && rank.record.report().has_parking();
        if (!waits) wanted.emplace_back(group, task);
      }
    }
    if (wanted.empty()) return;
    const auto [group, task] = wanted[dice.below(wanted.size())];
    const Rank& rank = node.agent.all().at(group);
    const std::string attempt = rank.attempt();
    if (task == Task::kStop && !doomed.contains(attempt)) {
      require(!is_wanted(attempt), "a healthy, wanted attempt was stopped");
      require(!cluster.usage.requests.contains(attempt) || now_ - stopping_since_.at(attempt) >= 5min,
              "a request was cut off before the drain's limit");
    }
    if (task == Task::kProbe && is_loading(attempt)) return;
    const auto outcome = node.perform(rank, task);
    node.check(overlapping_);
    check_resources(id);
    if (!outcome) return;
    ++deeds_;
    if (faulty && dice.percent(2)) {
      restart_agent(id);  // After the deed, before its record.
      return;
    }
    node.agent.finish(group, attempt, task, *outcome);
    node.save(dice, faulty);
  }

  std::string describe_all() const {
    std::string text;
    for (const v1::WorkloadStatus& it : workload_statuses(cluster, 0))
      text += fmt::format("\n  {} is {}: {}", it.name(), v1::Phase_Name(it.phase()), it.reason());
    return text;
  }

  // The share of the node's memory that its engines hold. No two of them may have one port.
  double check_resources(const std::string& id) {
    double taken = 0;
    std::set<uint32_t> ports;
    for (const auto& [attempt, sandbox] : nodes[id].sandboxes) {
      if (!sandbox.alive || !sandbox.released) continue;
      taken += needs_[attempt].fraction;
      for (const uint32_t port : needs_[attempt].ports[id])
        require(ports.insert(port).second, "two engines on a node have one port");
    }
    require(taken <= 1, "a node's memory is overdrawn");
    return taken;
  }

  static const Cluster& three_sparks() {
    static const Cluster cluster = cluster_of(3);
    return cluster;
  }

  std::map<std::string, Stream> streams_;
  std::map<std::string, GroupRecord> records_;  // By the attempt that the user asked for.
  std::map<std::string, std::string> origins_;  // That attempt, for each that has come of it.
  std::set<std::string> struck_;
  std::set<std::string> overlapping_;
  std::set<std::string> restarted_;
  std::set<std::pair<std::string, uint32_t>> served_;  // Workloads and revisions.
  // All of these are by attempt.
  std::map<std::string, SimEngine> engines_;  // Once it has been ready.
  std::map<std::string, SimSlowStart> slow_starts_;
  std::map<std::string, std::string> first_nodes_;  // Once it has been released.
  std::map<std::string, Needs> needs_;
  std::map<std::string, v1::Ending> endings_;
  std::map<std::string, std::chrono::milliseconds> stopping_since_;
  std::chrono::milliseconds now_{};
  int deeds_ = 0;
};

// CI sets SPARKD_SCHEDULES to 10,000. The default keeps `make check` quick.
inline int schedule_count() {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  return 300;
#else
  const char* given = std::getenv("SPARKD_SCHEDULES");
  return static_cast<int>(to_integer(given != nullptr ? given : "").value_or(1000));
#endif
}

// Runs the schedules on two threads. Each of `reached` must come about in at least one schedule in a hundred, since
// schedules that reach none of them would prove nothing.
template <typename Scenario>
void simulate(int schedules, const std::string& reached) {
  const auto run_half = [half = schedules / 2](uint64_t first) {
    Tally tally;
    for (uint64_t seed = first; seed < first + half; ++seed) {
      try {
        Scenario(seed, tally).run();
      } catch (const std::exception& broken) {
        ADD_FAILURE() << "SPARKD_SEED=" << seed << ": " << broken.what();
        break;
      }
    }
    return tally;
  };
  auto second_half = std::async(std::launch::async, run_half, first_seed() + (schedules / 2));
  Tally tally = run_half(first_seed());
  for (const auto& [what, count] : second_half.get()) tally[what] += count;
  for (const std::string& what : words_of(reached)) {
    EXPECT_GT(tally[what], schedules / 100) << what;
    ::testing::Test::RecordProperty(what, tally[what]);
  }
}

}  // namespace sparkd::test
