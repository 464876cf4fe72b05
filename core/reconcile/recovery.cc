#include "core/reconcile/recovery.h"

#include "core/reconcile/orphans.h"
#include "core/reconcile/standby.h"
#include "core/reconcile/timers.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

using namespace std::chrono_literals;

constexpr auto kMaxWaitForLink = 2min;

uint32_t budget_of(const v1::Group& group) {
  const v1::Supervision& given = group.attempt().plan().supervision();
  return given.has_max_restarts() ? given.max_restarts() : kDefaultMaxRestarts;
}

// The pause before a restart: none at first, then 5 s, doubling up to five minutes. The guard kills ahead of a fall,
// which may be another program's and go on: a restart at once would still find room, and be killed by the same fall.
std::chrono::seconds back_off(const v1::Group& group) {
  const uint32_t spent = std::max(group.recovery().spent(), group.attempt().ending() == v1::GUARD ? 1U : 0U);
  return spent == 0 ? 0s : std::min(5s * (1U << std::min(spent - 1, 6U)), 300s);
}

bool has_served(const v1::Group& group) {
  return group.attempt().reached() == v1::Attempt::READY || group.outcome().ready_unix_ms() > 0;
}

// Compilers share the pool with the model, and what they have finished is kept.
bool may_fit_when_warm(const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  return (attempt.ending() == v1::OUT_OF_MEMORY || attempt.ending() == v1::GUARD) &&
         attempt.reached() == v1::Attempt::RELEASED && !group.recovery().retried_cold() &&
         std::ranges::any_of(attempt.rank_failures(), &v1::RankFailure::cold_caches);
}

bool is_same_network(const v1::FabricUse& a, const v1::FabricUse& b) {
  if (a.rdma() != b.rdma() || a.ranks().empty() || b.ranks().empty()) return a.rdma() == b.rdma();
  return a.rdma()
             ? a.shape() == b.shape() && std::ranges::equal(a.ranks(0).rdma_interfaces(), b.ranks(0).rdma_interfaces())
             : a.ranks(0).bootstrap_interface() == b.ranks(0).bootstrap_interface();
}

// A ConnectX link may come up well after the agent, and the ranks would then keep to a slower network for good.
bool is_degraded(const v1::Plan& plan, const v1::Plan& before) {
  return !is_same_network(plan.fabric(), before.fabric()) && plan.warnings_size() >= before.warnings_size();
}

// RDMA in a mesh or a ring needs more of NCCL than an image that has only served over TCP is known to have.
Result<v1::Plan> plan_restart(const Cluster& cluster, const std::string& name, v1::Launch launch,
                              const v1::Group& group, AttemptInputs inputs) {
  inputs.falls_back = true;
  v1::Plan plan = TRY(plan_group(cluster, name, launch, group, inputs));
  const v1::Plan& before = group.attempt().plan();
  if (before.fabric().rdma() || before.fabric().fallback() || !plan.fabric().rdma() ||
      !has(words_of("mesh ring"), plan.fabric().shape()))
    return plan;
  v1::Variable& sockets = *launch.add_env();
  sockets.set_name("NCCL_IB_DISABLE");
  sockets.set_value("1");
  return plan_group(cluster, name, launch, group, inputs);
}

}  // namespace

uint32_t restarts_left(const v1::Group& group) {
  return static_cast<uint32_t>(less_or_zero(budget_of(group), group.recovery().spent()));
}

bool may_have_frozen_a_node(const v1::Group& group) {
  return group.attempt().ending() == v1::UNCLEAN_REBOOT && group.attempt().reached() == v1::Attempt::RELEASED &&
         !has_served(group);
}

Response respond_to_failure(const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  if (group.role() != v1::Group::TARGET && group.role() != v1::Group::PREDECESSOR)
    return {.words = "not retried: another revision serves in its place"};
  if (budget_of(group) == 0) return {.words = "not restarted: `max_restarts` is 0"};
  if (group.recovery().strikes() >= kMaxStrikes)
    return {false, true, "left failed, to protect the machine: two unclean reboots or kills by the guard in a row"};
  const bool rebooted = attempt.ending() == v1::REBOOT || attempt.ending() == v1::UNCLEAN_REBOOT;
  const bool unattended = attempt.reached() == v1::Attempt::READY || !attempt.follows().empty();
  if (may_have_frozen_a_node(group)) return {.words = "not retried: this start may be what froze the machine"};
  if (!rebooted && !(has_served(group) && unattended)) {
    if (may_fit_when_warm(group)) return {true, false, "tried once more, since its compile caches were cold"};
    return {.words = has_served(group) ? "not retried: this start was asked for, and did not become ready"
                                       : "not retried: this revision has never been ready"};
  }
  if (restarts_left(group) == 0)
    return {false, true, fmt::format("left failed: its budget of {} is spent", count_of(budget_of(group), "restart"))};
  return {
      true, false,
      fmt::format("restarted, with {} of {} restarts left after this one", restarts_left(group) - 1, budget_of(group))};
}

std::string restart_awaits(const Cluster& cluster, const std::string& name, const v1::Group& group) {
  for (const std::string& id : group.nodes()) {
    const NodeView& view = cluster.node(id);
    if (!view.online) return view.node.name() + " to come back";
    if (!has(group.attempt().ended_on(), id)) return "the old rank to end on " + view.node.name();
  }
  const auto left = back_off(group) - time_in_state(cluster, group);
  if (left > 0s) return fmt::format("a pause of {} s", back_off(group).count());
  return check_not_orphaned(cluster, name) ? "" : "orphaned ranks to be stopped";
}

bool is_restart_due(const Cluster& cluster, const v1::Workload& workload) {
  const v1::Group* target = find_group(workload, v1::Group::TARGET);
  return target != nullptr && target->recovery().pending() && target->attempt().stage() == v1::Attempt::ENDED &&
         restart_awaits(cluster, workload.name(), *target).empty();
}

bool is_rollback_due(const v1::Workload& workload) {
  const v1::Group* target = find_group(workload, v1::Group::TARGET);
  return target != nullptr && target->rolls_back() && target->attempt().has_fault() && !is_active(*target);
}

bool are_nodes_back(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                    const AttemptInputs& inputs) {
  const v1::Group& group = *find_group(cluster.workloads.at(name), v1::Group::TARGET);
  if (!restart_awaits(cluster, name, group).empty()) return false;
  const Result<v1::Plan> plan = plan_restart(cluster, name, launch, group, inputs);
  return (plan && !is_degraded(*plan, group.attempt().plan())) || time_in_state(cluster, group) >= kMaxWaitForLink;
}

std::optional<Change> begin_restart(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                    AttemptInputs inputs) {
  Change change{cluster.workloads.at(name)};
  v1::Group& group = *find_group(change.workload, v1::Group::TARGET);
  v1::Recovery& recovery = *group.mutable_recovery();
  Result<v1::Plan> plan =
      plan_next_attempt(group, inputs, std::bind_front(plan_restart, std::cref(cluster), name, launch));
  const v1::Plan& before = group.attempt().plan();
  const bool degraded = plan && is_degraded(*plan, before);
  if (degraded && time_in_state(cluster, group) < kMaxWaitForLink)
    plan = fail(fmt::format("the ranks' network is not what it was ({})", before.network()),
                "check the link; in two minutes another will do");
  if (!plan) {
    const std::string obstacle = printable(one_line(plan.error()));
    if (obstacle == recovery.obstacle()) return std::nullopt;
    recovery.set_obstacle(obstacle);
    change.record(EventType::kWaiting, fmt::format("cannot restart yet: {}; {}", obstacle, plan.error().remedy),
                  v1::Event::WARNING);
    return change;
  }
  if (degraded)
    change.record(
        EventType::kDegraded,
        fmt::format("the ranks now use {}; once the link is back, run `sparkd restart {}`", plan->network(), name),
        v1::Event::ERROR);
  v1::Attempt attempt;
  attempt.set_id(inputs.attempt_id);
  attempt.set_created_unix_ms(inputs.unix_ms);
  attempt.set_restart(true);
  attempt.set_follows(group.attempt().id());
  *attempt.mutable_plan() = *std::move(plan);
  for (v1::RankPlan& rank : *attempt.mutable_plan()->mutable_ranks()) rank.mutable_spec()->set_retries(true);
  const char* cause = name_of(group.attempt().ending());
  recovery.set_retried_cold(recovery.retried_cold() || group.attempt().reached() == v1::Attempt::RELEASED);
  recovery.clear_pending();
  recovery.clear_obstacle();
  recovery.clear_healthy_periods();
  enter_attempt(group, std::move(attempt));
  change.workload.set_restarts(change.workload.restarts() + 1);
  ++(*change.workload.mutable_restarts_by_cause())[cause];
  change.record(EventType::kRestarting,
                fmt::format("restarting revision {} after: {}", group.revision(), replace_all(cause, "_", " ")));
  return change;
}

}  // namespace sparkd::core
