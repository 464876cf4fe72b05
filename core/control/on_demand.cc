#include "core/control/on_demand.h"

#include "core/admission/fit.h"
#include "core/admission/node_memory.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/profile_wait.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/timers.h"

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;

// Memory that an engine has just given back may not have been reported yet.
constexpr auto kWaitBeforeRefusal = 3s;
constexpr auto kPauseAfterFailure = 5min;

bool has_active_group(const v1::Workload& workload) {
  return std::ranges::any_of(workload.groups(), [](const v1::Group& it) { return core::is_active(it); });
}

bool is_on(const v1::Workload& workload, const std::string& node) {
  return std::ranges::any_of(workload.groups(), [&](const v1::Group& it) { return wants(it, node); });
}

// The group that is ready and not being replaced, if any.
const v1::Group* settled_group(const v1::Workload& workload) {
  const v1::Group* serving = serving_group(workload);
  return serving != nullptr && serving->role() == v1::Group::TARGET ? serving : nullptr;
}

// A model serves for as long as it took to load, so that models which are all in demand do not spend their time
// loading.
bool has_had_its_turn(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Group* group = settled_group(workload);
  return group != nullptr && time_in_state(cluster, *group) >=
                                 std::chrono::duration<double>(std::clamp(workload.last_start_seconds(), 2.0, 60.0));
}

bool is_idle(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Group* group = settled_group(workload);
  if (group == nullptr) return !has_active_group(workload);
  return !cluster.usage.requests.contains(group->attempt().id()) && !cluster.usage.busy.contains(workload.name()) &&
         (cluster.usage.of(deployment_of(workload)).waiting == 0 || has_had_its_turn(cluster, workload));
}

std::chrono::milliseconds unused_for(const Cluster& cluster, const v1::Workload& workload) {
  const DeploymentUsage use = cluster.usage.of(deployment_of(workload));
  const v1::Group* group = settled_group(workload);
  const auto ready = group != nullptr ? time_in_state(cluster, *group) : 0ms;
  return std::min({ready, use.since_last_request.value_or(ready), use.since_last_work.value_or(ready)});
}

// The workloads that could make way for `name`. The ones most worth keeping come first: busy, then recently used, and
// last those that are leaving anyway.
Strings evictable(const Cluster& cluster, const std::string& name) {
  const auto own = cluster.workloads.find(name);
  Strings names;
  for (const auto& [other, workload] : cluster.workloads) {
    const bool is_sibling = own != cluster.workloads.end() && deployment_of(workload) == deployment_of(own->second);
    const auto is_there = [&](const auto& node) { return is_on(workload, node.first); };
    if (workload.serving().on_demand() && !is_sibling && std::ranges::any_of(cluster.nodes, is_there))
      names.push_back(other);
  }
  std::ranges::sort(names, {}, [&](const std::string& it) {
    const v1::Workload& workload = cluster.workloads.at(it);
    return std::tuple(!has_active_group(workload), is_idle(cluster, workload), unused_for(cluster, workload), it);
  });
  return names;
}

// Whether the start has room to spare. One whose need is not known must share no node with an evictable workload.
bool is_comfortable(const Cluster& cluster, const std::string& name, const Start& start) {
  Result<Intent> intent = start(cluster);
  if (!intent || !intent->change) return intent.has_value();
  v1::Group& group = *find_group(intent->change->workload, v1::Group::TARGET);
  const Strings others = evictable(cluster, name);
  return std::ranges::all_of(group.nodes(), [&](const std::string& node) {
    const bool alone =
        std::ranges::none_of(others, [&](const std::string& it) { return is_on(cluster.workloads.at(it), node); });
    return has_room(cluster, name, node, coming_attempt(group).plan(), group.outcome().memory_bytes(), true)
        .value_or(alone);
  });
}

// The fewest candidates that give the start room, or all those on its nodes where even that leaves it tight.
Result<Strings> choose_victims(const Cluster& cluster, const std::string& name, Strings victims, const Start& start) {
  if (victims.empty() || is_comfortable(cluster, name, start)) return Strings();
  const Intent intent = TRY(start(without(cluster, victims)));
  const auto& nodes = find_group(intent.change->workload, v1::Group::TARGET)->nodes();
  std::erase_if(victims, [&](const std::string& it) {
    return std::ranges::none_of(nodes, [&](const std::string& node) { return is_on(cluster.workloads.at(it), node); });
  });
  for (const std::string& spared : Strings(victims)) {
    Strings others = victims;
    std::erase(others, spared);
    if (is_comfortable(without(cluster, others), name, start)) victims = others;
  }
  return victims;
}

Change unload(const Cluster& cluster, const v1::Workload& workload, EventType type, const std::string& why) {
  Change change{workload};
  for (v1::Group& group : *change.workload.mutable_groups()) {
    group.mutable_outcome()->set_memory_bytes(footprint(cluster, group, {}));
    stop_group(group);
  }
  change.record(type, why);
  return change;
}

// The workload is prepared while its victims stop, and released once they have ended. Its own change comes first.
Result<Decision> start_evicting(const Cluster& cluster, const std::string& name, const Strings& victims,
                                const Start& start) {
  if (victims.empty()) return Decision(TRY(start(cluster)));
  Decision decision(TRY(start(without(cluster, victims))));
  for (const std::string& victim : victims) {
    const v1::Workload& workload = cluster.workloads.at(victim);
    follow_on(workload, decision.changes.front());
    if (!has_active_group(workload)) continue;
    decision.changes.push_back(unload(cluster, workload, EventType::kEvicted, "unloading, to make room for " + name));
    decision.reply.add_notes(victim + " is idle, and is unloaded to make room.");
  }
  return decision;
}

// The workloads that requests wait for, the longest wait first.
Strings wanted(const Cluster& cluster) {
  Strings names;
  for (const auto& [name, workload] : cluster.workloads) {
    if (cluster.usage.of(deployment_of(workload)).waiting > 0 && may_wake(cluster, workload)) names.push_back(name);
  }
  std::ranges::sort(names, {}, [&](const std::string& it) {
    return std::pair(-cluster.usage.of(deployment_of(cluster.workloads.at(it))).longest_wait, it);
  });
  return names;
}

}  // namespace

Cluster without(Cluster cluster, const Strings& names) {
  for (const std::string& name : names) {
    for (auto& [id, view] : cluster.nodes) {
      const std::optional<NodeMemory> room = node_memory(cluster, id, name, {});
      if (!room) continue;
      view.report.mutable_health()->set_memory_available_bytes(
          (room->replaced_known ? std::min(room->total, room->available + room->replaced) : room->total) -
          room->parked);
    }
    cluster.workloads.erase(name);
  }
  return cluster;
}

void follow_on(const v1::Workload& leaving, Change& start) {
  v1::Attempt& attempt = coming_attempt(*find_group(start.workload, v1::Group::TARGET));
  for (v1::RankPlan& rank : *attempt.mutable_plan()->mutable_ranks()) {
    for (v1::Port& port : *rank.mutable_spec()->mutable_ports()) port.set_inherited(true);
  }
  for (const v1::Group& group : leaving.groups()) attempt.add_awaits(group.attempt().id());
}

// A failed start is tried again after a pause. What has spent its restarts, or put a machine at risk, is not.
bool may_wake(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Group* target = find_group(workload, v1::Group::TARGET);
  if (!workload.serving().on_demand() || target == nullptr || has_active_group(workload) || cluster.held ||
      !check_nodes_not_lent(cluster, workload) || target->recovery().strikes() >= kMaxStrikes ||
      !check_not_orphaned(cluster, workload.name()))
    return false;
  const v1::Attempt& attempt = target->attempt();
  return !attempt.has_fault() ||
         (attempt.follows().empty() && attempt.reached() != v1::Attempt::READY && target->recovery().strikes() == 0 &&
          time_in_state(cluster, *target) >= kPauseAfterFailure);
}

Turn next_turn(const Cluster& cluster, const std::function<Start(const std::string&)>& start_of) {
  Turn turn;
  bool blocked = false;
  for (const std::string& name : wanted(cluster)) {
    const Start start = start_of(name);
    const Result<Strings> victims = choose_victims(cluster, name, evictable(cluster, name), start);
    Result<Decision> decision =
        victims.and_then([&](const Strings& it) { return start_evicting(cluster, name, it, start); });
    if (!decision) {
      if (cluster.usage.of(deployment_of(cluster.workloads.at(name))).longest_wait >= kWaitBeforeRefusal)
        turn.holds.refused[name] = decision.error();
      continue;
    }
    if (victims->empty() || (!blocked && std::ranges::all_of(*victims, [&](const std::string& it) {
          return is_idle(cluster, cluster.workloads.at(it));
        }))) {
      turn.changes = std::move(decision->changes);
      Change& change = turn.changes.front();
      change.events.clear();
      change.record(EventType::kWanted, "loading for a request");
      return turn;
    }
    for (const std::string& victim : std::exchange(blocked, true) ? Strings() : *victims) {
      if (has_had_its_turn(cluster, cluster.workloads.at(victim))) turn.holds.paused.insert(victim);
    }
  }
  for (const auto& [name, workload] : cluster.workloads) {
    const std::chrono::seconds limit(workload.serving().idle_timeout_s());
    if (!cluster.held && limit > 0s && unused_for(cluster, workload) >= limit && is_idle(cluster, workload))
      turn.changes.push_back(unload(cluster, workload, EventType::kIdle,
                                    fmt::format("unloading, after {} s without a request", limit.count())));
  }
  return turn;
}

Result<Decision> start_with_room(const Cluster& cluster, const std::string& name, const Start& start) {
  const bool runs = cluster.workloads.contains(name) && has_active_group(cluster.workloads.at(name));
  Strings idle = runs ? Strings() : evictable(cluster, name);
  std::erase_if(idle, [&](const std::string& it) { return !is_idle(cluster, cluster.workloads.at(it)); });
  return start_evicting(cluster, name, TRY(choose_victims(cluster, name, idle, start)), start);
}

Result<Intent> store_asleep(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            AttemptInputs inputs, const v1::Outcome& pins) {
  inputs.asleep = true;
  Intent intent = TRY(run_workload(cluster, name, launch, inputs, false, pins).or_else([&](const Error& /*error*/) {
    return run_workload(without(cluster, evictable(cluster, name)), name, launch, inputs, false, pins);
  }));
  v1::Group& group = *find_group(intent.change->workload, v1::Group::TARGET);
  stop_group(group);
  intent.attempt.clear();
  intent.change->events.clear();
  intent.change->record(EventType::kRun,
                        fmt::format("revision {} is stored, and is loaded by the first request", group.revision()));
  return intent;
}

}  // namespace sparkd::core
