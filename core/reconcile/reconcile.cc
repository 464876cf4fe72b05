#include "core/reconcile/reconcile.h"

#include <algorithm>
#include <set>

#include "core/fault.h"
#include "core/secrets.h"

namespace sparkd::core {
namespace {

using Phase = v1::RankReport::Phase;

// Each step returns whether it changed anything.
class Reconciler {
 public:
  Reconciler(const v1::Workload& workload, const Cluster& cluster) : change_{workload}, cluster_(cluster) {}

  std::optional<Change> run() {
    bool changed = false;
    while (std::ranges::any_of(*workload().mutable_groups(), [this](v1::Group& group) { return step(group); }))
      changed = true;
    if (forget_removed_groups() || changed) return std::move(change_);
    return std::nullopt;
  }

 private:
  v1::Workload& workload() { return change_.workload; }

  bool step(v1::Group& group) {
    if (is_live(group.attempt())) return notice_exit(group) || release(group) || notice_ready(group);
    return confirm(group, v1::RankReport::ENDED, *group.mutable_attempt()->mutable_ended_on()) || end(group) ||
           begin_next(group) ||
           (group.role() == v1::Group::RETIRED &&
            confirm(group, v1::RankReport::REMOVED, *group.mutable_removed_from()));
  }

  const v1::RankReport* report(const v1::Group& group, const std::string& node) const {
    return cluster_.report(node, group.attempt().id());
  }

  bool reached(const v1::Group& group, const std::string& node, Phase phase) const {
    const v1::RankReport* seen = report(group, node);
    return seen != nullptr && seen->phase() >= phase;
  }

  // Only an observed exit ends an attempt. A silent node does not.
  bool notice_exit(v1::Group& group) {
    for (int rank = 0; rank < group.nodes_size(); ++rank) {
      const std::string& node = group.nodes(rank);
      if (!reached(group, node, v1::RankReport::ENDED)) continue;
      stop_group(group);
      // An end without a fault was ordered by a stop that this controller has no record of.
      if (report(group, node)->has_fault()) record_failure(group, rank, report(group, node)->fault());
      if (v1::Group* predecessor = find_group(workload(), v1::Group::PREDECESSOR);
          predecessor != nullptr && group.role() == v1::Group::TARGET) {
        group.set_role(v1::Group::REJECTED);
        group.clear_rolls_back();
        predecessor->set_role(v1::Group::TARGET);
        change_.record(
            "rejected",
            fmt::format("revision {} was not applied; revision {} stays", group.revision(), predecessor->revision()),
            v1::Event::WARNING);
      }
      return true;
    }
    return false;
  }

  void record_failure(v1::Group& group, int rank, const v1::Fault& reported) {
    const std::string& node = cluster_.node(group.nodes(rank)).node.name();
    v1::Fault& fault = *group.mutable_attempt()->mutable_fault();
    fault = Masker(group.attempt().plan())(reported);
    fault.set_kind(v1::Fault::FAILED);
    fault.set_place(fmt::format("rank {} on {}{}", rank, node, fault.place().empty() ? "" : ", " + fault.place()));
    if (fault.remedy().empty() && workload().kind() != v1::Workload::TRIAL) {
      fault.set_remedy(
          fmt::format("read `sparkd logs {0}`, mend the cause, then `sparkd start {0}` or run the recipe again",
                      workload().name()));
    }
    const uint32_t good = workload().last_good_revision();
    if (good > 0 && good != group.revision() && !group.rolls_back() &&
        find_group(workload(), v1::Group::PREDECESSOR) == nullptr)
      *fault.mutable_remedy() +=
          fmt::format(". `sparkd rollback {} {}` returns to the revision that served last", workload().name(), good);
    group.mutable_outcome()->set_failure(one_line(to_error(fault)));
    change_.record("failed", one_line(to_error(fault)), v1::Event::ERROR);
    change_.events.back().set_node(node);
  }

  // Prepare the new ranks, stop the old ones, see them gone, and only then release.
  bool release(v1::Group& group) {
    const auto prepared = [&](const std::string& node) {
      return cluster_.node(node).online && reached(group, node, v1::RankReport::PREPARED);
    };
    if (workload().kind() == v1::Workload::TRIAL || group.attempt().stage() != v1::Attempt::PREPARING ||
        !std::ranges::all_of(group.nodes(), prepared))
      return false;
    if (v1::Group* predecessor = find_group(workload(), v1::Group::PREDECESSOR)) {
      retire_group(*predecessor);
      change_.record("replacing", fmt::format("revision {} is prepared; stopping revision {}", group.revision(),
                                              predecessor->revision()));
      return true;
    }
    for (const v1::Group& other : workload().groups()) {
      const auto in_the_way = [&](const std::string& node) { return occupies(other, node); };
      if (&other != &group && std::ranges::any_of(group.nodes(), in_the_way)) return false;
    }
    group.mutable_attempt()->set_stage(v1::Attempt::RELEASED);
    note_image(group);
    change_.record("starting",
                   fmt::format("revision {} is prepared on every node; starting the engine", group.revision()));
    return true;
  }

  void note_image(v1::Group& group) {
    std::set<std::string> identities;
    const auto& ranks = group.attempt().plan().ranks();
    for (int rank = 0; rank < ranks.size(); ++rank) {
      const v1::ImagePin& image = report(group, group.nodes(rank))->image();
      if (ranks[rank].spec().sandbox().image() == ranks[0].spec().sandbox().image())
        identities.insert(image.identity());
      if (!image.identity().empty()) group.mutable_outcome()->mutable_images()->insert({group.nodes(rank), image});
    }
    if (identities.size() > 1) {
      change_.record("images-differ",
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
    if (const v1::RankReport& first = *report(group, group.nodes(0)); first.has_setback()) {
      change_.record("hook-failed", Masker(group.attempt().plan())(first.setback().cause()), v1::Event::WARNING);
    }
    group.mutable_attempt()->set_stage(v1::Attempt::READY);
    group.clear_rolls_back();
    v1::Outcome& outcome = *group.mutable_outcome();
    outcome.clear_failure();
    if (outcome.model_commit().empty()) outcome.set_model_commit(report(group, group.nodes(0))->model_commit());
    workload().set_last_good_revision(group.revision());
    change_.record("ready",
                   fmt::format("revision {} serves at {}", group.revision(), group.attempt().plan().endpoint()));
    return true;
  }

  bool confirm(const v1::Group& group, Phase phase, google::protobuf::RepeatedPtrField<std::string>& confirmed) const {
    for (const std::string& node : group.nodes()) {
      if (std::ranges::count(confirmed, node) > 0 || !reached(group, node, phase)) continue;
      *confirmed.Add() = node;
      return true;
    }
    return false;
  }

  bool end(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::STOPPING || group.attempt().ended_on_size() < group.nodes_size())
      return false;
    group.mutable_attempt()->set_stage(v1::Attempt::ENDED);
    change_.record("stopped", fmt::format("every rank of revision {} has ended", group.revision()));
    return true;
  }

  static bool begin_next(v1::Group& group) {
    if (group.attempt().stage() != v1::Attempt::ENDED || !group.has_next()) return false;
    *group.mutable_attempt() = group.next();
    group.clear_next();
    return true;
  }

  bool forget_removed_groups() {
    auto& groups = *workload().mutable_groups();
    const auto gone = std::remove_if(groups.begin(), groups.end(), [](const v1::Group& group) {
      return group.role() == v1::Group::RETIRED && group.removed_from_size() == group.nodes_size();
    });
    if (gone == groups.end()) return false;
    groups.erase(gone, groups.end());
    if (groups.empty()) change_.record("removed", "removed from every node");
    return true;
  }

  Change change_;
  const Cluster& cluster_;
};

v1::RankOrder order_for(const v1::Group& group, int rank) {
  v1::RankOrder order;
  order.set_group(group.id());
  order.set_attempt(group.attempt().id());
  if (!is_live(group.attempt())) {
    order.set_goal(group.role() == v1::Group::RETIRED ? v1::RankOrder::REMOVE : v1::RankOrder::STOP);
  } else if (group.attempt().stage() == v1::Attempt::PREPARING) {
    *order.mutable_spec() = group.attempt().plan().ranks(rank).spec();
  } else {
    order.set_goal(v1::RankOrder::RUN);
    *order.mutable_release() = group.attempt().plan().ranks(rank).release();
  }
  return order;
}

}  // namespace

std::optional<Change> reconcile(const v1::Workload& workload, const Cluster& cluster) {
  return cluster.held ? std::nullopt : Reconciler(workload, cluster).run();
}

v1::DesiredState desired_state(const std::string& node_id, const Cluster& cluster) {
  v1::DesiredState desired;
  if (cluster.held) return desired;
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      for (int rank = 0; rank < group.nodes_size(); ++rank) {
        if (group.nodes(rank) == node_id) *desired.add_orders() = order_for(group, rank);
      }
    }
  }
  return desired;
}

}  // namespace sparkd::core
