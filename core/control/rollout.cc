#include "core/control/rollout.h"

#include "core/control/commands.h"
#include "core/control/deploy.h"
#include "core/control/rollback.h"
#include "core/model/fault.h"
#include "core/model/secrets.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

using Replica = v1::Rollout::Replica;

// The store keeps no more revisions than this.
constexpr int kMaxPartialRevisions = 100;

bool changes_revision(const v1::Rollout& rollout) {
  return rollout.action() == v1::Rollout::DEPLOY || rollout.action() == v1::Rollout::ROLL_BACK;
}

Result<Decision> roll_back_turn(const Cluster& cluster, Sources& sources, const v1::Rollout& rollout,
                                const std::string& name) {
  const v1::Group& target = *TRY(find_target(cluster, name));
  const std::string& first = deployment_of(cluster.workloads.at(name));
  const std::optional<uint32_t> number =
      name == first ? rollout.revision() : TRY(matching_revision(cluster, sources, name, rollout.revision()));
  if (!number) return copy_revision(cluster, sources, name, first, rollout.revision());
  // A rollback of sparkd's own leaves a rejected group in place, since nobody has read its log yet.
  if (!rollout.follows().empty() && number == target.revision() && is_live(target.attempt()))
    return Decision(Intent{std::nullopt, target.attempt().id()});
  return roll_back_replica(cluster, sources, name, *number);
}

Result<Decision> decide_turn(const Cluster& cluster, Sources& sources, const v1::Rollout& rollout, int index) {
  const Replica& replica = rollout.replicas(index);
  switch (rollout.action()) {
    case v1::Rollout::START: return start_replica(cluster, sources, replica.name());
    case v1::Rollout::RESTART: return restart_replica(cluster, sources, replica.name(), rollout.skips_drain());
    case v1::Rollout::ROLL_BACK: return roll_back_turn(cluster, sources, rollout, replica.name());
    default: break;
  }
  v1::DeployRequest request = rollout.request();
  request.set_name(replica.name());
  if (index > 0) request.mutable_bundle()->mutable_options()->set_replica(index + 1);
  const Strings drift(replica.drift().begin(), replica.drift().end());
  return deploy_replica(cluster, sources, TRY(candidate_of(cluster, sources, std::move(request), drift)));
}

// Gives a replica its turn, and notes that in the first replica's copy of the rollout.
Result<Decision> take_turn(const Cluster& cluster, Sources& sources, const std::string& name, v1::Rollout rollout,
                           int index) {
  Decision decision = TRY(decide_turn(cluster, sources, rollout, index));
  Replica& replica = *rollout.mutable_replicas(index);
  *replica.mutable_reply() = decision.reply;
  replica.set_revision(find_group(decision.workload(cluster, replica.name()), v1::Group::TARGET)->revision());
  // A new revision of the same launch, as after a stop, leaves the replicas as even as they were.
  const Result<const v1::Group*> before = find_target(cluster, replica.name());
  const bool differs = !before || !decision.reply.changes().empty() || !decision.reply.notes().empty();
  Change& first = decision.change_to(cluster, name);
  const bool is_new = first.revision && first.revision->number() > cluster.workload(name).last_revision();
  if (is_new && (differs || has(first.workload.partial_revisions(), (*before)->revision())))
    mark_partial(first.workload, first.revision->number());
  if (rollout.action() == v1::Rollout::ROLL_BACK || (rollout.action() == v1::Rollout::DEPLOY && differs))
    first.workload.set_uneven(true);
  *first.workload.mutable_rollout() = std::move(rollout);
  return decision;
}

// Whether the replica has come through its turn and serves, or is meant not to. An error if it never will.
Result<bool> is_through(const Cluster& cluster, const v1::Rollout& rollout, const Replica& replica) {
  if (replica.reply().attempt().empty()) return true;
  const Result<const v1::Group*> found = find_target(cluster, replica.name());
  if (!found) return fail("it has been removed");
  const v1::Group& target = **found;
  const v1::Attempt& attempt = target.attempt();
  if (target.revision() != replica.revision()) {
    const v1::Group* rejected = find_group(cluster.workloads.at(replica.name()), v1::Group::REJECTED);
    if (rejected != nullptr && rejected->attempt().has_fault()) return Failure(to_error(rejected->attempt().fault()));
    return fail("another command has replaced it");
  }
  if (!is_active(target)) {
    if (attempt.has_fault()) return Failure(to_error(attempt.fault()));
    return attempt.reached() == v1::Attempt::READY ? Result<bool>(true) : fail("it was stopped before it was ready");
  }
  // An automatic restart waits for memory without a limit.
  if (replica.optional() && attempt.awaits_memory() && !attempt.follows().empty())
    return fail("its restart waits for memory", "free some memory on its nodes");
  if (attempt.stage() != v1::Attempt::READY || attempt.stands_in()) return false;
  for (const std::string& node : target.nodes()) {
    const v1::RankReport* report = cluster.report(node, attempt.id());
    if (!cluster.node(node).online || report == nullptr || report->has_error()) return false;
    // The engine serves although its hook has failed, so that must not block the way back.
    if (report->has_step_error() && rollout.action() != v1::Rollout::ROLL_BACK && !replica.reply().unchanged())
      return Failure(to_error(Masker(attempt.plan())(report->step_error())));
  }
  return true;
}

// A replica that serves waits for the earlier ones. It also waits for its own nodes: silence is not failure.
bool must_wait(const Cluster& cluster, const Replica& replica, bool earlier_ones_start) {
  const v1::Group* serving = serving_group(cluster, replica.name());
  const auto is_offline = [&](const std::string& node) { return !cluster.node(node).online; };
  return serving != nullptr && (earlier_ones_start || std::ranges::any_of(serving->nodes(), is_offline));
}

void note_fault(v1::Rollout& rollout, const Replica& replica, Error error) {
  error.place = error.place.empty() ? replica.name() : replica.name() + ", " + error.place;
  if (!rollout.has_fault()) *rollout.mutable_fault() = to_fault(error);
}

void end_rollout(Change& change, v1::Rollout::State state) {
  change.workload.mutable_rollout()->set_state(state);
  change.workload.mutable_rollout()->clear_request();
}

std::vector<Change> fail_rollout(const v1::Workload& first, v1::Rollout rollout) {
  Change change{first};
  change.record(EventType::kRolloutFailed, "the rollout has stopped at " + one_line(to_error(rollout.fault())),
                v1::Event::ERROR);
  *change.workload.mutable_rollout() = std::move(rollout);
  end_rollout(change, v1::Rollout::FAILED);
  return {std::move(change)};
}

bool all_match(const Cluster& cluster, Sources& sources, const std::string& name, uint32_t revision) {
  return std::ranges::all_of(replicas_of(cluster, name), [&](const std::string& it) {
    return it == name || matching_revision(cluster, sources, it, revision).value_or(std::nullopt) ==
                             (*find_target(cluster, it))->revision();
  });
}

// Whether every replica has had its turn and serves now, as when the owner has started the one that failed.
bool is_mended(const Cluster& cluster, const v1::Rollout& rollout) {
  return std::ranges::all_of(rollout.replicas(), [&](const Replica& it) {
    return it.revision() > 0 && serving_group(cluster, it.name()) != nullptr &&
           is_through(cluster, rollout, it).value_or(false);
  });
}

// Replicas that a deploy no longer wants go last, so that they carry requests until then.
std::vector<Change> finish_rollout(const Cluster& cluster, Sources& sources, const v1::Workload& first) {
  const v1::Rollout& rollout = first.rollout();
  std::vector<Change> changes{{first}};
  Change& change = changes.front();
  end_rollout(change, v1::Rollout::DONE);
  auto& partial = *change.workload.mutable_partial_revisions();
  const uint32_t revision = std::ranges::find(rollout.replicas(), first.name(), &Replica::name)->revision();
  change.workload.mutable_rollout()->clear_fault();
  if (changes_revision(rollout) || (first.uneven() && all_match(cluster, sources, first.name(), revision))) {
    partial.erase(std::remove(partial.begin(), partial.end(), revision), partial.end());
    change.workload.clear_uneven();
  }
  if (!std::ranges::all_of(rollout.replicas(), [](const Replica& it) { return it.reply().unchanged(); }))
    change.record(EventType::kRolloutDone, "the rollout has reached " + count_of(rollout.replicas_size(), "replica"));
  for (const std::string& name : replicas_of(cluster, first.name())) {
    if (rollout.action() != v1::Rollout::DEPLOY || std::ranges::count(rollout.replicas(), name, &Replica::name) > 0)
      continue;
    if (Result<Intent> removal = remove_workload(cluster, name); removal && removal->change)
      changes.push_back(*std::move(removal->change));
  }
  return changes;
}

std::vector<Change> roll_back_after_failure(const Cluster& cluster, Sources& sources, const v1::Workload& first) {
  // A rollout that has changed no launch has nothing to undo but its failed starts.
  const Result<uint32_t> good =
      first.uneven() ? last_good_revision(cluster, sources, first.name()) : first.last_good_revision();
  Result<Decision> back = good.and_then([&](uint32_t number) -> Result<Decision> {
    if (first.rollout().reshapes()) {
      Decision decision =
          TRY(run_deployment(cluster, sources, TRY(request_for_revision(cluster, sources, first.name(), number))));
      v1::Rollout& rollout = *decision.change_to(cluster, first.name()).workload.mutable_rollout();
      rollout.clear_rolls_back();
      rollout.set_follows(first.rollout().id());
      return decision;
    }
    v1::Rollout rollout = rollback_rollout(cluster, first.name(), number);
    rollout.set_follows(first.rollout().id());
    return begin_rollout(cluster, sources, first.name(), std::move(rollout));
  });
  if (back) return std::move(back->changes);
  Change change{first};
  change.workload.mutable_rollout()->clear_rolls_back();
  change.record(EventType::kRollbackFailed, "cannot roll back: " + one_line(back.error()), v1::Event::ERROR);
  return {std::move(change)};
}

}  // namespace

Strings replicas_of(const Cluster& cluster, const std::string& name) {
  Strings names;
  for (const auto& [other, workload] : cluster.workloads) {
    if (other != name && deployment_of(workload) == name && find_group(workload, v1::Group::TARGET) != nullptr)
      names.push_back(other);
  }
  names.insert(names.begin(), name);
  std::ranges::stable_sort(names, {}, &std::string::size);
  return names;
}

void mark_partial(v1::Workload& first, uint32_t revision) {
  auto& partial = *first.mutable_partial_revisions();
  if (!has(partial, revision)) partial.Add(revision);
  if (partial.size() > kMaxPartialRevisions) partial.erase(partial.begin());
}

Result<Decision> begin_rollout(const Cluster& cluster, Sources& sources, const std::string& name, v1::Rollout rollout) {
  const std::string id = TRY(sources.attempt_inputs()).attempt_id;
  rollout.set_id(id);
  // The replica that is down may be unable to start, and a rollback must still reach the others.
  for (int index = 0;; ++index) {
    Result<Decision> decision = take_turn(cluster, sources, name, rollout, index);
    if (decision) decision->reply.set_rollout(id);
    if (decision || !rollout.replicas(index).optional()) return decision;
    note_fault(rollout, rollout.replicas(index), decision.error());
    rollout.mutable_replicas(index)->mutable_reply();
  }
}

v1::Rollout rollback_rollout(const Cluster& cluster, const std::string& name, uint32_t number) {
  v1::Rollout rollout;
  rollout.set_action(v1::Rollout::ROLL_BACK);
  rollout.set_revision(number);
  const bool good = !has(cluster.workloads.at(name).partial_revisions(), number);
  for (const std::string& it : replicas_of(cluster, name)) {
    Replica& replica = *rollout.add_replicas();
    replica.set_name(it);
    replica.set_optional(good && it != name && serving_group(cluster, it) == nullptr);
  }
  // An update that is still under way on a replica is called off at once, or it would go on to stop what serves there.
  std::ranges::stable_sort(*rollout.mutable_replicas(), {}, [&](const Replica& it) {
    const v1::Group* old = find_group(cluster.workloads.at(it.name()), v1::Group::PREDECESSOR);
    const bool updates = old != nullptr && (it.name() != name || old->revision() == number);
    return good && updates && !it.optional() ? 0 : it.optional() ? 1 : 2;
  });
  return rollout;
}

std::vector<Change> advance_rollout(const Cluster& cluster, Sources& sources, const v1::Workload& first) {
  if (!first.has_rollout() || first.rollout().state() == v1::Rollout::DONE) return {};
  if (first.rollout().state() == v1::Rollout::FAILED) {
    if (first.rollout().rolls_back()) return roll_back_after_failure(cluster, sources, first);
    return is_mended(cluster, first.rollout()) ? finish_rollout(cluster, sources, first) : std::vector<Change>();
  }
  v1::Rollout rollout = first.rollout();
  bool waits = false;
  for (int index = 0; index < rollout.replicas_size(); ++index) {
    Replica& replica = *rollout.mutable_replicas(index);
    Result<bool> through = true;
    if (replica.has_reply()) {
      through = is_through(cluster, rollout, replica);
    } else if (must_wait(cluster, replica, waits) || (waits && rollout.reshapes())) {
      return {};
    } else if (Result<Decision> turn = take_turn(cluster, sources, first.name(), rollout, index)) {
      return std::move(turn->changes);
    } else {
      through = Failure(turn.error());
      if (replica.optional()) replica.mutable_reply();
    }
    waits = waits || !through.value_or(true);
    if (through) continue;
    if (!replica.optional()) rollout.clear_fault();
    note_fault(rollout, replica, through.error());
    if (replica.optional()) continue;
    // A replica that serves its new revision has only failed a hook, which is no reason to roll back.
    const v1::Group* serving = serving_group(cluster, replica.name());
    if (serving != nullptr && serving->revision() == replica.revision()) rollout.clear_rolls_back();
    return fail_rollout(first, std::move(rollout));
  }
  if (waits) return {};
  return rollout.has_fault() ? fail_rollout(first, std::move(rollout)) : finish_rollout(cluster, sources, first);
}

void cancel_rollout(const Cluster& cluster, const std::string& stopped, Decision& decision) {
  const auto first = cluster.workloads.find(deployment_of(decision.workload(cluster, stopped)));
  if (first == cluster.workloads.end() || !first->second.has_rollout() ||
      first->second.rollout().state() == v1::Rollout::DONE)
    return;
  Change& change = decision.change_to(cluster, first->first);
  v1::Rollout& rollout = *change.workload.mutable_rollout();
  rollout.clear_rolls_back();
  if (!is_rolling_out(change.workload) || std::ranges::count(rollout.replicas(), stopped, &Replica::name) == 0) return;
  *rollout.mutable_fault() = to_fault(fail(stopped + " was stopped").value());
  end_rollout(change, v1::Rollout::FAILED);
}

}  // namespace sparkd::core
