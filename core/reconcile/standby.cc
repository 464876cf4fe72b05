#include "core/reconcile/standby.h"

#include <google/protobuf/util/message_differencer.h>

#include "core/admission/node_memory.h"
#include "core/guard/rule.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

// A standby is kept while its node has kMemoryToPark available. It is made only with this much more.
constexpr uint64_t kPlenty = 4 * kGiB;

bool has_memory_for_standby(const NodeView& node, const v1::Group& group, uint64_t more) {
  const v1::Health& health = node.report.health();
  const uint64_t floor = floor_on(health.guard(), group.attempt().plan().supervision());
  return health.memory_available_bytes() >= std::max(kMemoryToPark, floor + (2 * kGiB)) + more;
}

template <typename Test>
bool has_attempt_on(const Cluster& cluster, const std::string& node, Test test) {
  return std::ranges::any_of(cluster.workloads, [&](const auto& it) {
    return std::ranges::any_of(it.second.groups(),
                               [&](const v1::Group& group) { return has(group.nodes(), node) && test(group); });
  });
}

// Whether the group's next attempt may begin without a word from the user.
bool may_need_standby(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group) {
  const auto is_closed = [&](const std::string& id) {
    return cluster.node(id).node.drained() || cluster.removed_nodes.contains(id);
  };
  const bool sleeps = settings_of(workload, group).on_demand() && !group.attempt().has_fault();
  return group.role() == v1::Group::TARGET && group.outcome().ledger().fast() && (is_active(group) || sleeps) &&
         std::ranges::none_of(group.nodes(), is_closed);
}

// Returns why the standby is of no use, or nothing.
std::string failure_of_standby(const Cluster& cluster, const v1::Group& group) {
  const v1::Attempt& attempt = group.standby().attempt();
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const v1::RankReport* report = cluster.report(group.nodes(rank), attempt.id());
    const std::string& node = cluster.node(group.nodes(rank)).node.name();
    if (report == nullptr) continue;
    if (report->has_fault()) return fmt::format("on {}, {}", node, Masker(attempt.plan())(report->fault().cause()));
    if (report->phase() >= v1::RankReport::ENDED || report->parking().state() == v1::Parking::ENDED)
      return fmt::format("on {}, its parked process has ended", node);
  }
  return "";
}

std::string shortage_for_standby(const Cluster& cluster, const v1::Group& group) {
  const auto awaits_memory = [](const v1::Group& it) { return is_live(it.attempt()) && it.attempt().awaits_memory(); };
  for (const std::string& id : group.nodes()) {
    const NodeView& node = cluster.node(id);
    if (node.online && (!has_memory_for_standby(node, group, 0) || has_attempt_on(cluster, id, awaits_memory)))
      return node.node.name() + " needs its memory";
  }
  return "";
}

// The retired group has no plan, so it lays claim to neither ports nor memory.
void retire_standby(v1::Workload& workload, v1::Group& group) {
  v1::Group& retired = *workload.add_groups();
  retired.set_id(group.standby().sandbox());
  retired.set_revision(group.revision());
  *retired.mutable_nodes() = group.nodes();
  retired.mutable_attempt()->set_id(group.standby().attempt().id());
  retired.mutable_attempt()->set_was_standby(true);
  retire_group(retired);
  group.clear_standby();
}

bool is_prepared_alike(const v1::RankPlan& a, const v1::RankPlan& b) {
  const auto prepared = [](v1::RankSpec spec) {
    spec.clear_ports();
    spec.clear_standby();
    return spec;
  };
  return google::protobuf::util::MessageDifferencer::Equals(prepared(a.spec()), prepared(b.spec()));
}

}  // namespace

v1::Group as_standby(const v1::Group& group) {
  v1::Group standby = group;
  standby.set_id(group.standby().sandbox());
  *standby.mutable_attempt() = group.standby().attempt();
  return standby;
}

// A mod that has left a process behind would run that twice, beside the engine that serves.
bool is_standby_due(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Group* group = find_group(workload, v1::Group::TARGET);
  if (group == nullptr || has_live_standby(*group) || !may_need_standby(cluster, workload, *group) ||
      workload.serving().selftest())
    return false;
  const v1::Attempt& attempt = group->attempt();
  const v1::Supervision& given = attempt.plan().supervision();
  const bool restarts = !given.has_max_restarts() || given.max_restarts() > 0;
  if (attempt.lost_standby() || attempt.stands_in() || attempt.reached() != v1::Attempt::READY ||
      attempt.plan().ranks(0).spec().sandbox().executor() != v1::DOCKER ||
      !(restarts || workload.serving().on_demand()))
    return false;
  const auto changes = [](const v1::Group& it) {
    return is_active(it) ? it.attempt().stage() != v1::Attempt::READY : it.attempt().stage() != v1::Attempt::ENDED;
  };
  return std::ranges::all_of(group->nodes(), [&](const std::string& id) {
    const v1::RankReport* report = cluster.report(id, attempt.id());
    return cluster.node(id).online && report != nullptr && !report->has_resident_step() &&
           has_memory_for_standby(cluster.node(id), *group, kPlenty) && !has_attempt_on(cluster, id, changes);
  });
}

Change prepare_standby(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                       AttemptInputs inputs) {
  Change change{cluster.workloads.at(name)};
  v1::Group& group = *find_group(change.workload, v1::Group::TARGET);
  v1::Group planned = group;
  planned.set_id(group.has_standby() ? group.standby().sandbox() : inputs.group_id);
  inputs.falls_back = true;
  Result<v1::Plan> plan = plan_group(cluster, name, launch, planned, inputs);
  if (!plan) {
    group.mutable_attempt()->set_lost_standby(true);
    change.record(EventType::kStandby, "no standby is kept: " + one_line(plan.error()));
    return change;
  }
  for (v1::RankPlan& rank : *plan->mutable_ranks()) rank.mutable_spec()->set_standby(true);
  v1::Standby& standby = *group.mutable_standby() = {};
  standby.set_sandbox(planned.id());
  standby.set_token(inputs.token);
  standby.mutable_attempt()->set_id(inputs.attempt_id);
  *standby.mutable_attempt()->mutable_plan() = *std::move(plan);
  change.record(EventType::kStandby, fmt::format("preparing a standby for revision {}", group.revision()));
  return change;
}

bool tend_standby(const Cluster& cluster, Change& change, v1::Group& group) {
  if (!group.has_standby() || group.next().id() == group.standby().attempt().id()) return false;
  // A restored controller may find that its standby has begun to serve since the backup. That makes it an orphan.
  const auto serves = [&](const std::string& node) {
    const v1::RankReport* report = cluster.report(node, group.standby().attempt().id());
    return report != nullptr && !report->standby() && report->phase() < v1::RankReport::ENDED;
  };
  if (has_live_standby(group) && std::ranges::any_of(group.nodes(), serves)) {
    group.clear_standby();
    return true;
  }
  if (may_need_standby(cluster, change.workload, group) && group.standby().attempt().stage() != v1::Attempt::STOPPING) {
    if (!has_live_standby(group)) return false;
    const std::string shortage = shortage_for_standby(cluster, group);
    const std::string why = shortage.empty() ? failure_of_standby(cluster, group) : shortage;
    if (why.empty()) {
      v1::Group standby = as_standby(group);
      if (!adapt_next_rank(cluster, standby)) return false;
      *group.mutable_standby()->mutable_attempt() = standby.attempt();
      return true;
    }
    // If it is not prepared yet, its own mods may have taken the memory.
    if (shortage.empty() || !std::ranges::all_of(group.standby().attempt().plan().ranks(), &v1::RankPlan::adapted))
      group.mutable_attempt()->set_lost_standby(true);
    change.record(EventType::kStandby, "the standby is given up: " + why);
  }
  retire_standby(change.workload, group);
  return true;
}

std::optional<Shortage> find_standby_in_the_way(const Cluster& cluster, const std::string& workload,
                                                const v1::Group& group) {
  const auto keeps_one = [](const v1::Group& it) { return has_live_standby(it) && !it.has_next(); };
  for (int rank = 0; rank < group.nodes_size(); ++rank) {
    const std::string& node = group.nodes(rank);
    if (!has_attempt_on(cluster, node, keeps_one)) continue;
    const uint64_t need = footprint(cluster, group, cluster.report(node, group.attempt().id())->model());
    if (!has_room(cluster, workload, node, group.attempt().plan(), need, false, false).value_or(true))
      return Shortage{rank, fail("a standby holds memory that the engine may need", "run it again").value()};
  }
  return std::nullopt;
}

Result<v1::Plan> plan_next_attempt(const v1::Group& group, AttemptInputs& inputs, const PlanAttempt& plan) {
  if (!has_live_standby(group)) return plan(group, inputs);
  v1::Group moved = group;
  moved.set_id(group.standby().sandbox());
  AttemptInputs standbys = inputs;
  standbys.attempt_id = group.standby().attempt().id();
  standbys.token = group.standby().token();
  Result<v1::Plan> planned = plan(moved, standbys);
  if (!planned || !std::ranges::equal(planned->ranks(), group.standby().attempt().plan().ranks(), is_prepared_alike))
    return plan(group, inputs);
  inputs = standbys;
  return planned;
}

void enter_attempt(v1::Group& group, v1::Attempt attempt) {
  if (attempt.id() == group.standby().attempt().id()) {
    v1::Standby spare;
    spare.set_sandbox(group.id());
    spare.mutable_attempt()->set_id(group.attempt().id());
    spare.mutable_attempt()->set_stage(v1::Attempt::ENDED);
    group.set_id(group.standby().sandbox());
    *group.mutable_standby() = std::move(spare);
  } else if (has_live_standby(group)) {
    group.mutable_standby()->mutable_attempt()->set_stage(v1::Attempt::STOPPING);  // It was prepared for another plan.
  }
  *group.mutable_attempt() = std::move(attempt);
  group.clear_next();
}

void remove_unknown_standbys(const NodeView& node, v1::DesiredState& desired) {
  for (const v1::RankReport& rank : node.report.ranks()) {
    if (!rank.standby() || rank.phase() == v1::RankReport::REMOVED ||
        std::ranges::count(desired.orders(), rank.attempt(), &v1::RankOrder::attempt) > 0)
      continue;
    v1::RankOrder& order = *desired.add_orders();
    order.set_group(rank.group());
    order.set_attempt(rank.attempt());
    order.set_goal(v1::RankOrder::REMOVE);
  }
}

v1::Parking describe_standby(const Cluster& cluster, const v1::Group& group) {
  const v1::Group standby = as_standby(group);
  const auto& ranks = standby.attempt().plan().ranks();
  v1::Parking all;
  if (std::ranges::all_of(ranks, &v1::RankPlan::adapted) && !is_importing(cluster, standby))
    all.set_state(v1::Parking::PARKED);
  for (const std::string& node : group.nodes()) {
    if (const v1::RankReport* report = cluster.report(node, standby.attempt().id()))
      all.set_memory_bytes(std::max(all.memory_bytes(), report->parking().memory_bytes()));
  }
  return all;
}

}  // namespace sparkd::core
