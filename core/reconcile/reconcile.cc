#include "core/reconcile/reconcile.h"

#include <algorithm>
#include <set>

#include "core/admission/fit.h"
#include "core/admission/node_memory.h"
#include "core/health/hang.h"
#include "core/model/fault.h"
#include "core/model/health_limits.h"
#include "core/model/image.h"
#include "core/model/secrets.h"
#include "core/reconcile/answers.h"
#include "core/reconcile/exposure.h"
#include "core/reconcile/failures.h"
#include "core/reconcile/fast_start.h"
#include "core/reconcile/jobs.h"
#include "core/reconcile/nccl_probe.h"
#include "core/reconcile/profile_wait.h"
#include "core/reconcile/recovery.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/standby.h"
#include "core/reconcile/timers.h"

namespace sparkd::core {
namespace {

using Phase = v1::RankReport::Phase;

// How long a start waits for ended ranks to give their memory back. An automatic restart waits for ever.
constexpr std::chrono::seconds kMaxWaitForMemory{60};

// Applies the nodes' reports to one workload. Each rule returns whether it changed anything.
class Reconciler {
 public:
  Reconciler(const v1::Workload& workload, const Cluster& cluster) : change_{workload}, cluster_(cluster) {}

  std::optional<Change> run() {
    bool changed = false;
    while (std::ranges::any_of(*workload().mutable_groups(), [this](v1::Group& group) { return step(group); }))
      changed = true;
    // A change has room for one image, and a start that is newly ready comes first.
    for (v1::Group& group : *workload().mutable_groups()) changed = keep_answer(cluster_, change_, group) || changed;
    if (forget_removed_groups() || changed) return std::move(change_);
    return std::nullopt;
  }

 private:
  v1::Workload& workload() { return change_.workload; }
  bool is_job() const { return change_.workload.kind() == v1::Workload::JOB; }

  bool step(v1::Group& group) {
    if (notice_nccl_probe(cluster_, change_, group) || notice_results(cluster_, change_, group) ||
        tend_standby(cluster_, change_, group))
      return true;
    if (is_live(group.attempt()) && is_job()) return notice_exit(group) || release(group);
    if (is_live(group.attempt()))
      return notice_objection(group) || notice_exit(group) || notice_address(group) || adapt(group) || release(group) ||
             notice_ready(group) || notice_missing_key(group) || notice_hang(group) || notice_slow_start(group) ||
             refill(group);
    return confirm_end(group) || end(group) || begin_next(group) || confirm_removal(group);
  }

  const v1::RankReport* report(const v1::Group& group, const std::string& node) const {
    return cluster_.report(node, group.attempt().id());
  }

  bool reached(const v1::Group& group, const std::string& node, Phase phase) const {
    const v1::RankReport* seen = report(group, node);
    return seen != nullptr && seen->phase() >= phase;
  }

  // A replacement that ends before it has touched its predecessor leaves that in charge.
  void reject_if_replacing(v1::Group& group) {
    v1::Group* predecessor = find_group(workload(), v1::Group::PREDECESSOR);
    if (predecessor == nullptr || group.role() != v1::Group::TARGET) return;
    group.set_role(v1::Group::REJECTED);
    group.clear_rolls_back();
    predecessor->set_role(v1::Group::TARGET);
    change_.record(
        EventType::kRejected,
        fmt::format("revision {} was not applied; revision {} stays", group.revision(), predecessor->revision()),
        v1::Event::WARNING);
  }

  void fail_group(v1::Group& group, int rank, const v1::RankReport& reported) {
    if (record_fast_start_failure(cluster_, change_, group, rank, reported)) return;
    reject_if_replacing(group);
    const auto first_new = std::ssize(change_.events);
    record_failure(cluster_, change_, group, rank, reported);
    if (group.role() == v1::Group::REJECTED)
      std::rotate(change_.events.begin() + first_new - 1, change_.events.begin() + first_new, change_.events.end());
  }

  void fail_group(v1::Group& group, int rank, const Error& error, v1::Ending ending = v1::CRASH) {
    v1::RankReport found;
    *found.mutable_fault() = to_fault(error);
    found.set_ending(ending);
    if (ending == v1::HANG) found.set_released_unix_ms(report(group, group.nodes(rank))->released_unix_ms());
    fail_group(group, rank, found);
  }

  // Only an observed exit or a hang ends an attempt. A silent node does not.
  bool notice_exit(v1::Group& group) {
    for (int rank = 0; rank < group.nodes_size(); ++rank) {
      if (!reached(group, group.nodes(rank), v1::RankReport::ENDED)) continue;
      const v1::RankReport& ended = *report(group, group.nodes(rank));
      if (ended.has_exit_status() && !ended.has_fault()) continue;
      if (const std::optional<Error> unproven = nccl_probe_failure(workload(), group, ended)) {
        fail_group(group, rank, *unproven);
        group.mutable_attempt()->clear_rank_failures();  // The NCCL probe has heard every rank.
      } else if (ended.has_fault()) {
        fail_group(group, rank, ended);
      } else if (!ended.clues().empty()) {  // Only a stop for a failure looks for those.
        fail_group(group, rank, fail("the rank was stopped for a failure that the controller could not store").value());
      } else {
        stop_group(group);  // The end was ordered by a stop that this controller has no record of.
        reject_if_replacing(group);
      }
      return true;
    }
    return false;
  }

  bool notice_address(v1::Group& group) {
    if (!follow_addresses(cluster_, group)) return false;
    change_.record(EventType::kNewAddress,
                   "its node has a new address, so it is at " + group.attempt().plan().endpoint());
    return true;
  }

  bool notice_hang(v1::Group& group) {
    v1::Attempt& attempt = *group.mutable_attempt();
    if (attempt.stage() == v1::Attempt::PREPARING) return false;
    if (attempt.hung()) {
      const std::optional<GroupVitals> vitals = vitals_of(cluster_, group);
      const auto limit = HealthLimits(attempt.plan().supervision()).stall_timeout;
      if (!vitals || vitals->unanswered >= limit || (attempt.stage() != v1::Attempt::READY && vitals->quiet >= limit))
        return false;
      attempt.clear_hung();
      change_.record(EventType::kRecovered, "the engine makes progress again");
      return true;
    }
    std::optional<Hang> hang = find_hang(cluster_, group);
    if (!hang) hang = find_stalled_fast_start(cluster_, workload(), group);
    if (!hang) return false;
    if (attempt.plan().supervision().only_warn()) {
      attempt.set_hung(true);
      change_.record(EventType::kHung, fmt::format("rank {}: {}; it is left as it is", hang->rank, hang->error.cause),
                     v1::Event::ERROR);
    } else {
      fail_group(group, hang->rank, hang->error, v1::HANG);
    }
    return true;
  }

  bool notice_slow_start(v1::Group& group) {
    const auto slow = group.attempt().slow() ? std::nullopt : describe_slow_start(cluster_, group);
    if (!slow) return false;
    group.mutable_attempt()->set_slow(true);
    change_.record(EventType::kSlowStart, *slow, v1::Event::WARNING);
    return true;
  }

  bool refill(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::READY || group.recovery().spent() + group.recovery().strikes() == 0 ||
        time_in_state(cluster_, group) < kHealthyPeriod)
      return false;
    v1::Recovery& recovery = *group.mutable_recovery();
    recovery.set_healthy_periods(recovery.healthy_periods() + 1);
    if (recovery.spent() > 0) recovery.set_spent(recovery.spent() - 1);
    if (recovery.healthy_periods() >= kPeriodsThatClearStrikes) recovery.clear_strikes();
    return true;
  }

  static bool may_be_refused(const v1::Group& group) {
    return !group.forced() && (group.attempt().follows().empty() || group.outcome().ready_unix_ms() == 0);
  }

  // An answer that comes after the release still names the cause, and spares the plain start that would follow.
  bool notice_objection(v1::Group& group) {
    if (workload().kind() != v1::Workload::SERVICE || !may_be_refused(group) ||
        group.attempt().stage() == v1::Attempt::READY)
      return false;
    const v1::RankReport* first = report(group, group.nodes(0));
    if (first != nullptr && first->phase() == v1::RankReport::READY) return false;
    const std::optional<Objection> objection = find_objection(cluster_, group);
    if (objection) fail_group(group, objection->rank, objection->error);
    return objection.has_value();
  }

  // An engine that wants an unknown key is left running, unless the revision before it is to return.
  bool notice_missing_key(v1::Group& group) {
    const bool returns = group.rolls_back() && workload().last_good_revision() > 0;
    const std::optional<Error> error = returns ? find_missing_key(cluster_, group) : std::nullopt;
    if (error) fail_group(group, 0, fail(error->cause, error->remedy).value());
    return error.has_value();
  }

  // The model's files may only now have arrived.
  bool refuse(v1::Group& group, bool replacing) {
    if (!may_be_refused(group)) return false;
    Fit fit = (replacing ? check_fit : check_model)(cluster_, workload().name(), group, group.attempt().plan(),
                                                    report(group, group.nodes(0))->model());
    if (fit.refusal) fail_group(group, 0, *fit.refusal);
    return fit.refusal.has_value();
  }

  // Empty unless sparkd has supplied the rank's model.
  std::string supplied_commit(const v1::Group& group, int rank) const {
    const auto& models = group.attempt().plan().ranks(rank).spec().models();
    const bool supplied =
        std::ranges::any_of(models, [](const v1::Model& it) { return it.served() && !it.unmanaged(); });
    return supplied ? report(group, group.nodes(rank))->model_commit() : "";
  }

  // The nodes are told one commit, but a pull can move a branch before a rank looks at it.
  bool refuse_mixed_commits(v1::Group& group) {
    const std::string first = supplied_commit(group, 0);
    for (int rank = 1; rank < group.nodes_size() && !first.empty(); ++rank) {
      const std::string own = supplied_commit(group, rank);
      if (own.empty() || own == first) continue;
      fail_group(group, rank,
                 fail(fmt::format("the rank has commit {:.12} of the model, and rank 0 has {:.12}", own, first),
                      "run the recipe again; if that happens again, check that the node's model cache can be written")
                     .value());
      return true;
    }
    return false;
  }

  bool await_memory(v1::Group& group, const Shortage& shortage) {
    if (!group.attempt().awaits_memory()) {
      group.mutable_attempt()->set_awaits_memory(true);
      if (!group.attempt().follows().empty())
        change_.record(EventType::kWaiting,
                       fmt::format("the restart waits on {}: {}", cluster_.node(group.nodes(shortage.rank)).node.name(),
                                   shortage.error.cause),
                       v1::Event::WARNING);
      return true;
    }
    if (!group.attempt().follows().empty() || time_in_state(cluster_, group) < kMaxWaitForMemory) return false;
    fail_group(group, shortage.rank, shortage.error);
    return true;
  }

  static bool is_in_the_way(const v1::Group& other, const v1::Group& group) {
    return std::ranges::any_of(group.nodes(), [&](const std::string& node) { return occupies(other, node); });
  }

  bool awaits_others(const v1::Group& group) const {
    const v1::Attempt& attempt = group.attempt();
    for (const v1::Group& other : change_.workload.groups()) {
      const bool may_stay = attempt.overlaps() && other.role() == v1::Group::PREDECESSOR;
      if (&other != &group && !may_stay && is_in_the_way(other, group)) return true;
    }
    for (const auto& [name, awaited] : cluster_.workloads) {
      for (const v1::Group& other : awaited.groups()) {
        const v1::Attempt& theirs = other.attempt();
        if ((has(attempt.awaits(), theirs.id()) || has(attempt.awaits(), theirs.replaces())) &&
            theirs.stage() != v1::Attempt::ENDED && theirs.stage() != v1::Attempt::READY &&
            is_in_the_way(other, group) && !find_missing_key(cluster_, other))
          return true;
      }
    }
    return false;
  }

  bool adapt(v1::Group& group) {
    if (workload().kind() != v1::Workload::SERVICE || group.attempt().stage() != v1::Attempt::PREPARING ||
        !adapt_next_rank(cluster_, group))
      return false;
    settle_question(cluster_, group);
    return true;
  }

  // Prepare the new ranks, stop the old ones, see them gone and their memory back, and only then release. Where both
  // fit, the old ones may stay until the new ones are ready.
  bool release(v1::Group& group) {
    const auto prepared = [&](const std::string& node) {
      return cluster_.node(node).online && reached(group, node, v1::RankReport::PREPARED);
    };
    if (workload().kind() == v1::Workload::TRIAL || group.attempt().stage() != v1::Attempt::PREPARING ||
        !std::ranges::all_of(group.nodes(), prepared))
      return false;
    v1::Group* predecessor = find_group(workload(), v1::Group::PREDECESSOR);
    // A profile has more room than there is now, once the deployments that it displaces have ended.
    const bool has_its_room = !awaits_profile(group.attempt());
    if (refuse(group, predecessor != nullptr && has_its_room) || refuse_mixed_commits(group)) return true;
    if (!has_its_room) return false;
    if (may_be_refused(group) && awaits_answer(cluster_, group)) return false;
    // The memory of a failed fast start may not be back yet, and it has fitted.
    if (group.attempt().overlaps() && group.attempt().replaces().empty() &&
        !fits_beside(cluster_, workload().name(), group, report(group, group.nodes(0))->model()))
      group.mutable_attempt()->clear_overlaps();
    if (predecessor != nullptr && !group.attempt().overlaps()) {
      if (predecessor->attempt().stage() == v1::Attempt::READY && is_importing(cluster_, group)) return false;
      retire_group(*predecessor);
      change_.record(EventType::kReplacing, fmt::format("revision {} is prepared; stopping revision {}",
                                                        group.revision(), predecessor->revision()));
      return true;
    }
    if (awaits_others(group)) return false;
    for (const auto find : {find_shortage, find_standby_in_the_way}) {
      if (const auto shortage = find(cluster_, workload().name(), group)) return await_memory(group, *shortage);
    }
    group.mutable_attempt()->clear_awaits_memory();
    group.mutable_attempt()->set_stage(v1::Attempt::RELEASED);
    group.mutable_attempt()->set_reached(v1::Attempt::RELEASED);
    charge(group);
    note_image(group);
    if (group.outcome().model_commit().empty()) group.mutable_outcome()->set_model_commit(supplied_commit(group, 0));
    drop_lacking_flags(cluster_, group);
    settle_loader(cluster_, workload().name(), group);
    arrange_nccl_probe(cluster_, workload(), group);
    change_.record(EventType::kStarting,
                   is_job()
                       ? "the job is prepared on every node; starting its command"
                       : fmt::format("revision {} is prepared on every node; starting the engine", group.revision()));
    return true;
  }

  // No rank is released before this is on disk, so a model that freezes the head has paid by then.
  void charge(v1::Group& group) {
    v1::Recovery& recovery = *group.mutable_recovery();
    if (!group.attempt().follows().empty() && group.attempt().replaces().empty())
      recovery.set_spent(recovery.spent() + 1);
    if (!recovery.available_at_release().empty()) return;
    for (const std::string& node : group.nodes())
      recovery.add_available_at_release(cluster_.node(node).report.health().memory_available_bytes());
  }

  void note_image(v1::Group& group) {
    bool differ = false;
    const auto& ranks = group.attempt().plan().ranks();
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const v1::ImagePin& image = report(group, group.nodes(rank))->image();
      if (ranks[rank].spec().sandbox().image() == ranks[0].spec().sandbox().image())
        differ = differ || !is_same_image(image, report(group, group.nodes(0))->image());
      if (!image.identity().empty()) group.mutable_outcome()->mutable_images()->insert({group.nodes(rank), image});
    }
    if (differ) {
      change_.record(EventType::kImagesDiffer,
                     "the nodes have different images under one name; run the recipe again once all nodes answer",
                     v1::Event::WARNING);
    }
  }

  bool notice_ready(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::RELEASED) return false;
    for (int rank = 0; rank < group.nodes_size(); ++rank) {
      const bool probed = group.attempt().plan().ranks(rank).release().has_probe();
      if (!reached(group, group.nodes(rank), probed ? v1::RankReport::READY : v1::RankReport::RUNNING)) return false;
    }
    const v1::RankReport& first = *report(group, group.nodes(0));
    if (first.has_step_error()) {
      change_.record(EventType::kHookFailed, Masker(group.attempt().plan())(first.step_error().cause()),
                     v1::Event::WARNING);
    }
    group.mutable_attempt()->set_stage(v1::Attempt::READY);
    group.mutable_attempt()->set_reached(v1::Attempt::READY);
    group.mutable_attempt()->clear_hung();
    group.clear_rolls_back();
    v1::Outcome& outcome = *group.mutable_outcome();
    outcome.clear_failure();
    if (outcome.model_commit().empty()) outcome.set_model_commit(first.model_commit());
    if (!first.model_names().empty()) *outcome.mutable_model_names() = first.model_names();
    *outcome.mutable_card() = first.card();
    if (first.model().has_vision() && !group.attempt().plan().demand().text_only())
      outcome.mutable_card()->add_capabilities("vision");
    outcome.set_memory_bytes(footprint(cluster_, group, first.model()));
    learn_from_start(cluster_, change_, group);
    workload().set_last_good_revision(group.revision());
    change_.record(group.attempt().follows().empty() ? EventType::kReady : EventType::kRecovered,
                   fmt::format("revision {} serves at {}", group.revision(), group.attempt().plan().endpoint()));
    if (v1::Group* predecessor = find_group(workload(), v1::Group::PREDECESSOR);
        predecessor != nullptr && predecessor != &group) {
      retire_group(*predecessor);
      change_.record(EventType::kReplacing, fmt::format("stopping revision {}", predecessor->revision()));
    }
    return true;
  }

  // A node that was removed has nothing more to say.
  bool has_confirmed(const v1::Group& group, const std::string& node, Phase phase) const {
    return reached(group, node, phase) || cluster_.removed_nodes.contains(node);
  }

  bool confirm_end(v1::Group& group) {
    for (int rank = 0; rank < group.nodes_size(); ++rank) {
      const std::string& node = group.nodes(rank);
      if (has(group.attempt().ended_on(), node) || !has_confirmed(group, node, v1::RankReport::ENDED)) continue;
      group.mutable_attempt()->add_ended_on(node);
      if (const v1::RankReport* ended = report(group, node)) add_rank_failure(cluster_, change_, group, rank, *ended);
      return true;
    }
    return false;
  }

  bool confirm_removal(v1::Group& group) const {
    if (group.role() != v1::Group::RETIRED) return false;
    for (const std::string& node : group.nodes()) {
      if (has(group.removed_from(), node) || !has_confirmed(group, node, v1::RankReport::REMOVED)) continue;
      group.add_removed_from(node);
      return true;
    }
    return false;
  }

  bool end(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::STOPPING || group.attempt().ended_on_size() < group.nodes_size())
      return false;
    group.mutable_attempt()->set_stage(v1::Attempt::ENDED);
    group.mutable_attempt()->clear_rank_failures();
    if (!group.attempt().succeeded() && !group.attempt().was_standby())
      change_.record(EventType::kStopped, fmt::format("every rank of revision {} has ended", group.revision()));
    return true;
  }

  static bool begin_next(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::ENDED || !group.has_next()) return false;
    enter_attempt(group, group.next());
    return true;
  }

  bool forget_removed_groups() {
    auto& groups = *workload().mutable_groups();
    const auto gone = std::remove_if(groups.begin(), groups.end(), [](const v1::Group& group) {
      return group.role() == v1::Group::RETIRED && group.removed_from_size() == group.nodes_size();
    });
    if (gone == groups.end()) return false;
    groups.erase(gone, groups.end());
    if (groups.empty()) change_.record(EventType::kRemoved, "removed from every node");
    return true;
  }

  Change change_;
  const Cluster& cluster_;
};

v1::RankOrder order_for(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group, int rank) {
  v1::RankOrder order;
  order.set_group(group.id());
  order.set_attempt(group.attempt().id());
  if (!is_live(group.attempt())) {
    order.set_goal(group.role() == v1::Group::RETIRED ? v1::RankOrder::REMOVE : v1::RankOrder::STOP);
    order.set_failed(group.attempt().has_fault());
    order.set_wants_stacks(wants_stacks(workload, group));
  } else {
    const v1::Attempt& attempt = group.attempt();
    order.set_goal(attempt.stage() == v1::Attempt::PREPARING ? v1::RankOrder::PREPARE : v1::RankOrder::RUN);
    order.set_serving(attempt.stage() == v1::Attempt::READY);
    if (!order.serving()) *order.mutable_spec() = attempt.plan().ranks(rank).spec();
    if (order.spec().has_question() && !asks_engine(attempt.plan().ranks(rank)))
      order.mutable_spec()->mutable_question()->clear_help_command();
    if (order.goal() == v1::RankOrder::RUN || attempt.plan().ranks(rank).parks())
      *order.mutable_release() = release_of(attempt.plan(), rank, attempt.uses_loader());
  }
  if (const auto filter = is_live(group.attempt()) ? filter_for(cluster, workload, group, rank) : std::nullopt)
    *order.mutable_filter() = *filter;
  return order;
}

}  // namespace

std::optional<Change> reconcile(const v1::Workload& workload, const Cluster& cluster) {
  return Reconciler(workload, cluster).run();
}

v1::DesiredState desired_state(const std::string& node_id, const Cluster& cluster) {
  v1::DesiredState desired;
  if (cluster.held) return desired;
  desired.mutable_settings()->set_gpu_clock_cap_mhz(cluster.node(node_id).node.gpu_clock_cap_mhz());
  desired.mutable_settings()->mutable_controllers()->Assign(cluster.controllers.begin(), cluster.controllers.end());
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      for (int rank = 0; rank < group.nodes_size(); ++rank) {
        if (group.nodes(rank) != node_id) continue;
        // With no order, the ranks go on.
        if (draining_requests(cluster, workload, group) == 0)
          *desired.add_orders() = order_for(cluster, workload, group, rank);
        if (has_live_standby(group)) *desired.add_orders() = order_for(cluster, workload, as_standby(group), rank);
      }
    }
  }
  remove_unknown_standbys(cluster.node(node_id), desired);
  return desired;
}

}  // namespace sparkd::core
