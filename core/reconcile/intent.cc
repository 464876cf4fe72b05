#include "core/reconcile/intent.h"

#include <google/protobuf/util/message_differencer.h>

#include "core/admission/fit.h"
#include "core/admission/node_memory.h"
#include "core/fabric/arrangement.h"
#include "core/model/names.h"
#include "core/reconcile/answers.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/standby.h"

namespace sparkd::core {
namespace {

Failure unknown_name(const Cluster& cluster, const std::string& name) {
  Strings names;
  for (const auto& [known, workload] : cluster.workloads) {
    if (find_group(workload, v1::Group::TARGET) != nullptr) names.push_back(known);
  }
  const std::string meant = nearest(name, names);
  return bad_input(fmt::format("there is no deployment `{}`", name),
                   meant.empty() ? "`sparkd status` lists the deployments" : fmt::format("did you mean {}?", meant));
}

Result<> check_startable(const Cluster& cluster, const std::string& name) {
  TRY(check_not_lent(cluster.workload(name)));
  if (cluster.workload(name).kind() != v1::Workload::JOB) return {};
  return bad_input(name + " is a job, and runs only once",
                   fmt::format("use `sparkd job run`, or free the name with `sparkd job rm {}`", name));
}

// Refuses a plan that does not fit, and adds admission's doubts to its warnings.
Result<> admit(const Cluster& cluster, const std::string& name, const v1::Group& group, v1::Plan& plan,
               const AttemptInputs& inputs) {
  const Fit fit = check_fit(cluster, name, group, plan, inputs.model);
  const bool refused = fit.refusal && !inputs.asleep;
  if (refused && !group.forced()) return Failure(*fit.refusal);
  if (refused) plan.add_warnings("forced, although " + one_line(*fit.refusal));
  for (const std::string& warning : fit.warnings) plan.add_warnings(warning);
  if (const auto warning = group.forced() ? std::nullopt : foresee_objection(cluster, plan))
    plan.add_warnings(*warning);
  return {};
}

Result<v1::Group> admitted_group(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                 AttemptInputs inputs, const v1::Outcome& earlier = {}) {
  inputs.beside = wants_overlap(cluster, name, launch);
  v1::Group group = TRY(place_group(cluster, name, launch, inputs, earlier));
  group.set_forced(inputs.force);
  TRY(admit(cluster, name, group, *group.mutable_attempt()->mutable_plan(), inputs));
  if (const uint64_t need = footprint(cluster, group, inputs.model); need > 0)
    group.mutable_outcome()->set_memory_bytes(need);
  const auto has_own_ports = [](const v1::RankPlan& it) {
    return std::ranges::none_of(it.spec().ports(), &v1::Port::inherited);
  };
  group.mutable_attempt()->set_overlaps(inputs.beside &&
                                        std::ranges::all_of(group.attempt().plan().ranks(), has_own_ports) &&
                                        fits_beside(cluster, name, group, inputs.model));
  return group;
}

// A group that has been released goes on until the new one is prepared.
Intent make_target(Change change, v1::Group group, const AttemptInputs& inputs) {
  const v1::Group* serving = serving_group(change.workload);
  for (v1::Group& old : *change.workload.mutable_groups()) {
    old.clear_rolls_back();
    // Of two that overlap, the one that serves stays, or else the earlier.
    if (serving == nullptr && old.attempt().stage() == v1::Attempt::RELEASED) serving = &old;
    if (&old == serving) {
      old.set_role(v1::Group::PREDECESSOR);
    } else {
      retire_group(old);
    }
  }
  Strings warnings = begin_attempt(*group.mutable_attempt(), inputs);
  *change.workload.add_groups() = std::move(group);
  return Intent{std::move(change), inputs.attempt_id, std::move(warnings)};
}

Result<Intent> next_attempt(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            AttemptInputs inputs, bool restart) {
  Change change = begin_change(cluster, name);
  v1::Group& target = *find_group(change.workload, v1::Group::TARGET);
  const auto is_closed = [&](const std::string& id) {
    return cluster.node(id).node.drained() || cluster.removed_nodes.contains(id);
  };
  // A ring that has been cabled anew needs other ranks.
  if (std::ranges::any_of(target.nodes(), is_closed) || are_out_of_order(cluster.hosts(target.nodes())))
    return move_workload(cluster, name, launch, inputs);
  v1::Attempt attempt;
  *attempt.mutable_plan() =
      TRY(plan_next_attempt(target, inputs, std::bind_front(plan_group, std::cref(cluster), name, launch)));
  target.set_forced(target.forced() || inputs.force);
  TRY(admit(cluster, name, target, *attempt.mutable_plan(), inputs));
  target.clear_recovery();
  attempt.set_restart(restart);
  if (v1::Group* rejected = find_group(change.workload, v1::Group::REJECTED)) retire_group(*rejected);
  stop_group(target);
  if (restart) {
    change.workload.set_restarts(change.workload.restarts() + 1);
    ++(*change.workload.mutable_restarts_by_cause())[kRequestedRestart];
  }
  change.record(restart ? EventType::kRestart : EventType::kStart,
                fmt::format("asked to {} revision {}", restart ? "restart" : "start", target.revision()));
  Strings warnings = begin_attempt(attempt, inputs);
  *target.mutable_next() = attempt;
  return Intent{std::move(change), inputs.attempt_id, std::move(warnings)};
}

// Ends everything of that name. The target stays, to be started again, unless `remove` is set.
Result<Intent> end_workload(const Cluster& cluster, const std::string& name, bool remove) {
  Change change = begin_change(cluster, name);
  const v1::Workload before = change.workload;
  change.workload.clear_loan();
  for (v1::Group& group : *change.workload.mutable_groups()) {
    if (group.role() != v1::Group::TARGET || remove) retire_group(group);
    stop_group(group);
    if (change.workload.kind() != v1::Workload::JOB) group.mutable_attempt()->clear_fault();
    group.clear_rolls_back();
  }
  auto orphans = find_orphans(cluster, remove ? v1::RankReport::REMOVED : v1::RankReport::ENDED);
  for (v1::Group& orphan : orphans[name]) {
    retire_group(orphan);
    *change.workload.add_groups() = orphan;
  }
  if (change.workload.groups().empty()) return unknown_name(cluster, name);
  if (google::protobuf::util::MessageDifferencer::Equals(before, change.workload)) return Intent();
  change.record(remove ? EventType::kRemove : EventType::kStop, remove ? "asked to remove" : "asked to stop");
  return Intent{std::move(change)};
}

}  // namespace

Strings begin_attempt(v1::Attempt& attempt, const AttemptInputs& inputs) {
  attempt.set_id(inputs.attempt_id);
  attempt.set_created_unix_ms(inputs.unix_ms);
  return {attempt.plan().warnings().begin(), attempt.plan().warnings().end()};
}

std::string node_names(const Cluster& cluster, const v1::Group& group) {
  Strings names;
  for (const std::string& id : group.nodes()) names.push_back(cluster.node(id).node.name());
  return join(names, ", ");
}

Result<const v1::Group*> find_target(const Cluster& cluster, const std::string& name) {
  const v1::Group* target = find_group(cluster.workload(name), v1::Group::TARGET);
  if (target == nullptr) return unknown_name(cluster, name);
  return target;
}

Result<Intent> run_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            const AttemptInputs& inputs, bool rolls_back, const v1::Outcome& pins) {
  TRY(check_name(name, "deployment"));
  TRY(check_startable(cluster, name));
  v1::Group group = TRY(admitted_group(cluster, name, launch, inputs, pins));
  Change change = begin_change(cluster, name);
  change.workload.set_last_revision(change.workload.last_revision() + 1);
  group.set_revision(change.workload.last_revision());
  group.set_rolls_back(rolls_back && change.workload.last_good_revision() > 0);
  change.record(EventType::kRun,
                fmt::format("asked to run revision {} on {}", group.revision(), node_names(cluster, group)));
  return make_target(std::move(change), std::move(group), inputs);
}

Result<Intent> roll_back(const Cluster& cluster, const std::string& name, const v1::Revision& revision,
                         const v1::Outcome& outcome, const AttemptInputs& inputs) {
  TRY(check_startable(cluster, name));
  const v1::Group& target = *TRY(find_target(cluster, name));
  if (target.revision() == revision.number()) return start_workload(cluster, name, revision.launch(), inputs);
  const v1::Group* serving = find_group(cluster.workloads.at(name), v1::Group::PREDECESSOR);
  if (serving != nullptr && serving->revision() == revision.number()) return keep_predecessor(cluster, name);
  // What has served is not refused on an estimate: the way back must stay open.
  AttemptInputs proven = inputs;
  proven.force = outcome.ready_unix_ms() > 0;
  v1::Group group = TRY(admitted_group(cluster, name, revision.launch(), proven, outcome));
  group.set_revision(revision.number());
  Change change = begin_change(cluster, name);
  change.record(EventType::kRollback,
                fmt::format("returning to revision {} on {}", group.revision(), node_names(cluster, group)));
  Intent intent = make_target(std::move(change), std::move(group), inputs);
  // What went wrong can still be read.
  for (v1::Group& old : *intent.change->workload.mutable_groups()) {
    if (old.id() == target.id() && target.attempt().has_fault()) old.set_role(v1::Group::REJECTED);
  }
  return intent;
}

Result<Intent> move_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                             AttemptInputs inputs) {
  TRY(check_startable(cluster, name));
  const v1::Group& target = *TRY(find_target(cluster, name));
  inputs.force = target.forced();
  v1::Group group = TRY(admitted_group(cluster, name, launch, inputs, target.outcome()));
  group.set_revision(target.revision());
  Change change = begin_change(cluster, name);
  change.record(EventType::kMove,
                fmt::format("moving revision {} to {}", group.revision(), node_names(cluster, group)));
  return make_target(std::move(change), std::move(group), inputs);
}

bool awaits_relief(const v1::Workload& workload) {
  const v1::Group* serving = serving_group(workload);
  return serving != nullptr && serving->role() == v1::Group::TARGET && serving->attempt().stands_in() &&
         std::ranges::all_of(workload.groups(), [&](const v1::Group& it) {
           return &it == serving || it.attempt().stage() == v1::Attempt::ENDED;
         });
}

Change relieve(const Cluster& cluster, const std::string& name, const v1::Launch& launch, const AttemptInputs& inputs) {
  const std::string stand_in = serving_group(cluster.workloads.at(name))->attempt().id();
  const Result<Intent> move = move_workload(cluster, name, launch, inputs);
  Change change = move ? *move->change : begin_change(cluster, name);
  for (v1::Group& group : *change.workload.mutable_groups()) {
    group.mutable_attempt()->clear_stands_in();
    if (group.attempt().id() == inputs.attempt_id) group.mutable_attempt()->set_relieves(stand_in);
  }
  change.events.clear();
  if (move) {
    change.record(EventType::kMove, fmt::format("starting it once more, on its own port {}", launch.port()));
  } else {
    change.record(EventType::kMove,
                  fmt::format("it cannot return to port {}: {}; `sparkd restart {}` tries again", launch.port(),
                              one_line(move.error()), name),
                  v1::Event::ERROR);
  }
  return change;
}

Result<Intent> try_launch(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                          const AttemptInputs& inputs, std::optional<uint32_t> shell_rank) {
  constexpr size_t kMaxStemLength = 64;
  const std::string name = fmt::format("{}.trial-{}", workload.substr(0, kMaxStemLength), inputs.group_id);
  v1::Group group = TRY(place_trial(cluster, workload, name, launch, inputs));
  if (shell_rank >= static_cast<uint32_t>(group.nodes_size()))
    return no_such_rank("the recipe", *shell_rank, group.nodes_size());
  if (shell_rank) {
    const auto keep_only = [&](auto& list) {
      list.SwapElements(0, static_cast<int>(*shell_rank));
      list.DeleteSubrange(1, list.size() - 1);
    };
    auto& ranks = *group.mutable_attempt()->mutable_plan()->mutable_ranks();
    keep_only(ranks);
    keep_only(*group.mutable_nodes());
    ranks[0].mutable_spec()->set_forgiving(true);
  }
  Change change = begin_change(cluster, name);
  change.workload.set_kind(v1::Workload::TRIAL);
  change.record(EventType::kTrial,
                fmt::format("preparing {} on {}, with no engine", workload, node_names(cluster, group)));
  return make_target(std::move(change), std::move(group), inputs);
}

Intent keep_predecessor(const Cluster& cluster, const std::string& name) {
  Change change = begin_change(cluster, name);
  retire_group(*find_group(change.workload, v1::Group::TARGET));
  v1::Group& kept = *find_group(change.workload, v1::Group::PREDECESSOR);
  kept.set_role(v1::Group::TARGET);
  change.record(EventType::kKept, fmt::format("the replacement is called off; revision {} stays", kept.revision()));
  std::string attempt = kept.attempt().id();
  return {std::move(change), std::move(attempt)};
}

Result<Intent> start_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                              const AttemptInputs& inputs) {
  TRY(check_startable(cluster, name));
  const v1::Group& target = *TRY(find_target(cluster, name));
  if (target.has_next()) return Intent{std::nullopt, target.next().id()};
  if (!is_live(target.attempt())) return next_attempt(cluster, name, launch, inputs, false);
  // The user has settled for what runs, so a failed replacement is no longer news.
  Change change = begin_change(cluster, name);
  v1::Group* rejected = find_group(change.workload, v1::Group::REJECTED);
  if (rejected == nullptr) return Intent{std::nullopt, target.attempt().id()};
  retire_group(*rejected);
  return Intent{std::move(change), target.attempt().id()};
}

Result<Intent> restart_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                const AttemptInputs& inputs) {
  TRY(check_startable(cluster, name));
  TRY(find_target(cluster, name));
  if (find_group(cluster.workloads.at(name), v1::Group::PREDECESSOR) != nullptr) {
    return fail(name + " is being replaced", "wait for that to finish, or stop it first");
  }
  return next_attempt(cluster, name, launch, inputs, true);
}

Result<Intent> stop_workload(const Cluster& cluster, const std::string& name) {
  return end_workload(cluster, name, false);
}

Result<Intent> remove_workload(const Cluster& cluster, const std::string& name) {
  return end_workload(cluster, name, true);
}

}  // namespace sparkd::core
