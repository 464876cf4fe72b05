#include "core/control/deploy.h"

#include <google/protobuf/util/message_differencer.h>

#include "core/control/on_demand.h"
#include "core/control/ports.h"
#include "core/plan/changes.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

// Compares a candidate with the workload of its name, and decides what becomes of that.
class Deployer {
 public:
  Deployer(const Cluster& cluster, Sources& sources, const Candidate& candidate)
      : cluster_(cluster),
        sources_(sources),
        candidate_(candidate),
        name_(candidate.request.name()),
        launch_(candidate.resolved.launch),
        workload_(cluster.workloads.contains(name_) ? cluster.workloads.at(name_) : v1::Workload::default_instance()),
        target_(find_group(workload_, v1::Group::TARGET)) {}

  Result<Decision> deploy() {
    TRY(check_not_orphaned(cluster_, name_));
    TRY(check_not_lent(workload_));
    Decision decision = TRY(replace(TRY(first_replica())));
    // A new revision has the settings already. One that stays takes them over.
    if (const Strings left = changed_settings(decision.workload(cluster_, name_)); !left.empty()) {
      Change& change = decision.change_to(cluster_, name_);
      v1::Group& target = *find_group(change.workload, v1::Group::TARGET);
      *target.mutable_outcome()->mutable_serving() = candidate_.resolved.serving;
      change.record(EventType::kSettings, join(left, ", "));
    }
    for (const std::string& setting : changed_settings(workload_)) decision.reply.add_notes("Setting " + setting);
    TRY(keep_bundle(decision));
    return decision;
  }

  Result<Preview> preview() {
    TRY(first_replica());
    Preview preview{.creates = target_ == nullptr, .changes = TRY(changed_launch())};
    std::ranges::copy(changed_settings(workload_), std::back_inserter(preview.changes));
    preview.starts = target_ != nullptr && !runs() && (!sleeps() || target_->attempt().has_fault());
    if (!preview.creates && !preview.starts && preview.changes.empty()) return preview;
    // Only what no removal or eviction would mend is an error, such as too few nodes.
    Cluster empty = cluster_;
    empty.workloads.clear();
    TRY(place_group(empty, name_, launch_, TRY(sources_.attempt_inputs())));
    return preview;
  }

 private:
  bool runs() const { return is_live(target_->attempt()) || target_->has_next(); }
  bool sleeps() const {
    return candidate_.request.may_sleep() && candidate_.resolved.serving.on_demand() &&
           (target_ == nullptr || !is_active(*target_));
  }

  // The deployment that the candidate is a further replica of. Empty for a first replica.
  Result<std::string> first_replica() const {
    const std::string suffix = replica_name("", candidate_.request.bundle().options().replica());
    if (!name_.ends_with(suffix)) return bad_input(name_ + " is not the name of that replica", "end it in " + suffix);
    std::string first = suffix.empty() ? "" : name_.substr(0, name_.size() - suffix.size());
    const std::string& before = workload_.serving().replica_of();
    if (target_ == nullptr || before == first) return first;
    return bad_input(
        before.empty() ? name_ + " is a deployment of its own" : fmt::format("{} is a replica of {}", name_, before),
        fmt::format("use another name, or run `sparkd rm {}` first", name_));
  }

  Strings changed_settings(const v1::Workload& workload) const {
    const v1::Group* target = find_group(workload, v1::Group::TARGET);
    return target != nullptr ? describe_changes(settings_of(workload, *target), candidate_.resolved.serving)
                             : Strings();
  }

  // A revision that stays remembers how it was last asked for, since `set` and `update` go on from that.
  Result<> keep_bundle(Decision& decision) {
    if (std::ranges::any_of(decision.changes, [](const Change& it) { return it.revision.has_value(); })) return {};
    v1::Revision revision =
        TRY(sources_.revision(name_, find_group(decision.workload(cluster_, name_), v1::Group::TARGET)->revision()));
    if (google::protobuf::util::MessageDifferencer::Equals(revision.bundle(), candidate_.request.bundle())) return {};
    *revision.mutable_bundle() = candidate_.request.bundle();
    decision.change_to(cluster_, name_).revision = std::move(revision);
    return {};
  }

  // On a node that cannot filter, only a new start changes who reaches the engine.
  Result<bool> must_rebind() {
    v1::Group group = *target_;
    *group.mutable_outcome()->mutable_serving() = candidate_.resolved.serving;
    const Result<v1::Plan> plan = plan_group(cluster_, name_, launch_, group, TRY(sources_.attempt_inputs()));
    return plan && plan->bound_narrowly() != group.attempt().plan().bound_narrowly();
  }

  Result<Strings> changed_launch() {
    if (target_ == nullptr) return Strings();
    Strings changes = describe_changes(*TRY(sources_.launch(name_, target_->revision())), launch_);
    std::ranges::copy(candidate_.drift, std::back_inserter(changes));
    if (changes.empty() && TRY(must_rebind())) changes.emplace_back("the address that the engine listens on");
    return changes;
  }

  Result<Decision> replace(const std::string& first) {
    const Strings changes = TRY(changed_launch());
    if (target_ != nullptr && changes.empty() && runs()) return start_replica(cluster_, sources_, name_);
    if (target_ != nullptr && changes.empty() && sleeps()) return Decision(TRY(stop_workload(cluster_, name_)));
    const v1::Group* old = target_ != nullptr ? find_group(workload_, v1::Group::PREDECESSOR) : nullptr;
    if (old != nullptr && describe_changes(*TRY(sources_.launch(name_, old->revision())), launch_).empty())
      return Decision(keep_predecessor(cluster_, name_));
    Decision decision = TRY(begin_revision());
    decision.change_to(cluster_, name_).workload.mutable_serving()->set_replica_of(first);
    decision.reply.mutable_changes()->Assign(changes.begin(), changes.end());
    return decision;
  }

  Result<Decision> begin_revision() {
    const v1::DeployRequest& request = candidate_.request;
    AttemptInputs inputs = TRY(sources_.attempt_inputs());
    inputs.model = request.model();
    inputs.force = request.force();
    inputs.serving = candidate_.resolved.serving;
    const auto start = [&](const Cluster& cluster) {
      return run_workload(cluster, name_, launch_, inputs, request.rolls_back(), candidate_.pins);
    };
    Decision decision = sleeps() ? Decision(TRY(store_asleep(cluster_, name_, launch_, inputs, candidate_.pins)))
                        : candidate_.resolved.serving.selftest() ? Decision(TRY(start(cluster_)))
                                                                 : TRY(start_with_room(cluster_, name_, start));
    v1::Launch stored = launch_;
    const auto new_attempt = [&]() -> const v1::Attempt& {
      return find_group(decision.workload(cluster_, name_), v1::Group::TARGET)->attempt();
    };
    if (wants_overlap(cluster_, name_, launch_) && !new_attempt().overlaps()) {
      if (auto spare = on_spare_port(cluster_, request, inputs, candidate_.pins, stored))
        decision = Decision(*std::move(spare));
      if (!new_attempt().overlaps())
        decision.reply.add_notes(
            "The old ranks are stopped first. The gateway's requests wait, or go to another replica.");
    }
    if (new_attempt().stands_in())
      decision.reply.add_notes(
          "So that no request fails, it starts on a spare port, and then again on its own. With `--expose gateway` it "
          "would start once.");
    Change& change = decision.change_to(cluster_, name_);
    v1::Revision& revision = change.revision.emplace();
    revision.set_number(change.workload.last_revision());
    revision.set_created_unix_ms(inputs.unix_ms);
    *revision.mutable_bundle() = request.bundle();
    *revision.mutable_launch() = std::move(stored);
    return decision;
  }

  const Cluster& cluster_;
  Sources& sources_;
  const Candidate& candidate_;
  const std::string& name_;
  const v1::Launch& launch_;
  const v1::Workload& workload_;
  const v1::Group* target_;
};

Result<Decision> run_stored(const Cluster& cluster, Sources& sources, const std::string& name,
                            decltype(start_workload)& verb) {
  TRY(check_not_orphaned(cluster, name));
  const v1::Launch& launch = *TRY(target_launch(cluster, sources, name));
  const AttemptInputs inputs = TRY(sources.attempt_inputs());
  return start_with_room(cluster, name, [&](const Cluster& it) { return verb(it, name, launch, inputs); });
}

}  // namespace

Result<v1::Outcome> present_versions(const Cluster& cluster, Sources& sources, const std::string& name,
                                     const v1::Launch& launch) {
  const v1::Outcome& outcome = TRY(find_target(cluster, name))->outcome();
  const v1::Launch& present = *TRY(target_launch(cluster, sources, name));
  const auto model_of = [](const v1::Launch& it) {
    return it.models().empty() ? "" : it.models(0).repository() + "@" + it.models(0).revision();
  };
  v1::Outcome pins;
  if (present.sandbox().image() == launch.sandbox().image() &&
      std::ranges::equal(present.node_images(), launch.node_images(), {}, &v1::Setting::value, &v1::Setting::value))
    *pins.mutable_images() = outcome.images();
  if (present.model() == launch.model() && model_of(present) == model_of(launch))
    pins.set_model_commit(outcome.model_commit());
  return pins;
}

Result<Candidate> candidate_of(const Cluster& cluster, Sources& sources, v1::DeployRequest request, Strings drift) {
  const bool exists = find_target(cluster, request.name()).has_value();
  const v1::Launch* current = exists ? TRY(target_launch(cluster, sources, request.name())) : nullptr;
  Resolved resolved = with_own_port(cluster, request, current, TRY(resolve_request(typical_node(cluster), request)));
  if (!request.keeps_versions() && !request.has_pins())
    return Candidate{std::move(request), std::move(resolved), std::move(drift)};
  // A new replica gets the versions of the first.
  std::string name = request.name();
  const std::string suffix = replica_name("", request.bundle().options().replica());
  if (!exists && name.ends_with(suffix)) name.resize(name.size() - suffix.size());
  v1::Outcome pins =
      request.has_pins() ? request.pins() : TRY(present_versions(cluster, sources, name, resolved.launch));
  return Candidate{std::move(request), std::move(resolved), {}, std::move(pins)};
}

Result<Decision> deploy_replica(const Cluster& cluster, Sources& sources, const Candidate& candidate) {
  Decision decision = TRY(Deployer(cluster, sources, candidate).deploy());
  for (const std::string& warning : candidate.resolved.warnings) decision.reply.add_warnings(warning);
  return decision;
}

Result<Preview> preview_deploy(const Cluster& cluster, Sources& sources, const Candidate& candidate) {
  return Deployer(cluster, sources, candidate).preview();
}

Result<Decision> start_replica(const Cluster& cluster, Sources& sources, const std::string& name) {
  return run_stored(cluster, sources, name, start_workload);
}

Result<Decision> restart_replica(const Cluster& cluster, Sources& sources, const std::string& name, bool skip_drain) {
  Decision decision = TRY(run_stored(cluster, sources, name, restart_workload));
  if (skip_drain) skip_drains(decision.change_to(cluster, name));
  return decision;
}

void skip_drains(Change& change) {
  for (v1::Group& group : *change.workload.mutable_groups()) {
    if (!is_live(group.attempt())) group.mutable_attempt()->set_skips_drain(true);
  }
}

}  // namespace sparkd::core
