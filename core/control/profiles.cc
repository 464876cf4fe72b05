#include "core/control/profiles.h"

#include "core/control/on_demand.h"
#include "core/control/profile_switch.h"
#include "core/control/rollback.h"
#include "core/control/rollout.h"
#include "core/model/image.h"
#include "core/model/names.h"
#include "core/plan/changes.h"
#include "core/reconcile/orphans.h"
#include "core/reconcile/profile_wait.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

using Member = v1::Profile::Member;

// The plan's releases hold secrets, and are made anew for each start.
v1::Group saved_group(const v1::Workload& workload, const v1::Group& group) {
  v1::Group saved;
  *saved.mutable_nodes() = group.nodes();
  *saved.mutable_outcome() = group.outcome();
  *saved.mutable_outcome()->mutable_serving() = settings_of(workload, group);
  saved.set_forced(group.forced());
  for (const v1::RankPlan& rank : coming_attempt(group).plan().ranks())
    *saved.mutable_attempt()->mutable_plan()->add_ranks()->mutable_spec() = rank.spec();
  return saved;
}

// Whether the revision has the member's launch, image and model commit. One that was saved before its first start has
// only a launch.
bool is_revision_of(Sources& sources, const Member& member, uint32_t number, const v1::Outcome& outcome) {
  const v1::Outcome& saved = member.group().outcome();
  if (!saved.model_commit().empty() && saved.model_commit() != outcome.model_commit()) return false;
  if (!saved.images().empty() &&
      !is_same_image(first_image(saved, member.group()), first_image(outcome, member.group())))
    return false;
  const Result<const v1::Launch*> launch = sources.launch(member.name(), number);
  return launch && describe_changes(**launch, member.revision().launch()).empty();
}

// Ports that were closed since 0.1.0 are not opened again.
v1::Serving saved_settings(const Cluster& cluster, const Member& member) {
  v1::Serving serving = member.group().outcome().serving();
  if (serving.expose() == v1::Serving::UNFILTERED)
    serving.set_expose(cluster.workloads.contains(member.name()) ? cluster.workload(member.name()).serving().expose()
                                                                 : v1::Serving::USUAL);
  return serving;
}

// The workload's group in that role, if it is as the member was saved. Settings that need no start may differ.
const v1::Group* find_as_saved(const Cluster& cluster, Sources& sources, const Member& member, v1::Group::Role role) {
  const v1::Workload& workload = cluster.workload(member.name());
  const v1::Group* group = workload.kind() == v1::Workload::SERVICE ? find_group(workload, role) : nullptr;
  const bool same = group != nullptr &&
                    settings_of(workload, *group).expose() == saved_settings(cluster, member).expose() &&
                    is_revision_of(sources, member, group->revision(), group->outcome());
  return same ? group : nullptr;
}

bool is_running(const v1::Workload& workload) {
  return std::ranges::any_of(workload.groups(), [](const v1::Group& it) { return is_active(it); });
}

// Works on a copy of the cluster, in which each change takes effect at once.
class ProfileUser {
 public:
  ProfileUser(const Cluster& cluster, Sources& sources, const v1::Profile& profile)
      : before_(cluster), cluster_(cluster), sources_(sources), profile_(profile) {}

  Result<ProfileUse> use() {
    for (const Member& member : profile_.members()) TRY(check_not_orphaned(cluster_, member.name()));
    end_earlier_orders();
    std::vector<const Member*> missing;
    for (const Member& member : profile_.members()) {
      if (!keep(member)) missing.push_back(&member);
    }
    for (const Member* member : missing) TRY(start(*member).map_error(std::bind_front(at_member, member->name())));
    const Strings displaced = find_displaced();
    for (const Member& member : profile_.members()) {
      const auto is_its_replica = [&](const std::string& it) {
        return deployment_of(cluster_.workload(it)) == member.name();
      };
      if (cluster_.workload(member.name()).uneven() && std::ranges::none_of(starting_, is_its_replica))
        edit(member.name(), [](Change& change) { even_out(change.workload); });
    }
    make_wait(displaced);
    for (Change& change : starting_.empty() ? take_over(cluster_, {}, displaced) : std::vector<Change>())
      put(std::move(change));
    return std::move(use_);
  }

 private:
  static Error at_member(const std::string& name, Error error) {
    error.place = error.place.empty() ? name : name + ", " + error.place;
    return error;
  }

  void put(Change change) {
    const std::string name = change.workload.name();
    Change& whole = use_.decision.change_to(before_, name);
    cluster_.workloads[name] = whole.workload = change.workload;
    whole.events.insert(whole.events.end(), change.events.begin(), change.events.end());
    if (change.revision) whole.revision = std::move(change.revision);
  }

  void edit(const std::string& name, const std::function<void(Change&)>& make) {
    Change change = begin_change(cluster_, name);
    make(change);
    put(std::move(change));
  }

  const Member* find_member(const std::string& name) const {
    const auto found = std::ranges::find(profile_.members(), name, &Member::name);
    return found != profile_.members().end() ? &*found : nullptr;
  }

  // What an earlier switch is preparing goes on if this one needs it too. No rollout does.
  void end_earlier_orders() {
    for (const auto& [name, workload] : before_.workloads) {
      const Member* member = find_member(name);
      const v1::Group* target =
          member != nullptr ? find_as_saved(cluster_, sources_, *member, v1::Group::TARGET) : nullptr;
      if (target != nullptr && awaits_profile(coming_attempt(*target)) && is_live(coming_attempt(*target))) {
        starting_.push_back(name);
      } else if (auto ended = call_off(cluster_, cluster_.workload(name), profile_.name() + " was asked for")) {
        put(*std::move(ended));
      }
      Decision cancelled;
      if (workload.has_rollout()) cancel_rollout(cluster_, name, cancelled);
      for (Change& change : cancelled.changes) put(std::move(change));
    }
  }

  // Returns false if the member needs a new attempt.
  bool keep(const Member& member) {
    const std::string& name = member.name();
    if (find_as_saved(cluster_, sources_, member, v1::Group::TARGET) == nullptr) {
      if (find_as_saved(cluster_, sources_, member, v1::Group::PREDECESSOR) == nullptr) return false;
      put(*keep_predecessor(cluster_, name).change);
    }
    const v1::Serving saved = saved_settings(cluster_, member);
    const Strings changes = describe_changes(settings_of(cluster_.workload(name), target_of(name)), saved);
    if (!changes.empty()) {
      edit(name, [&](Change& change) {
        *find_group(change.workload, v1::Group::TARGET)->mutable_outcome()->mutable_serving() = saved;
        change.record(EventType::kSettings, join(changes, ", "));
      });
    }
    v1::IntentReply& reply = use_.members[name];
    for (const std::string& setting : changes) reply.add_notes(fmt::format("Setting {} of {}", setting, name));
    if (!member.asleep() && !is_active(target_of(name))) return false;
    reply.set_unchanged(!has(starting_, name));
    if (!member.asleep() || has(starting_, name)) reply.set_attempt(coming_attempt(target_of(name)).id());
    if (!member.asleep() && !has(starting_, name)) kept_.push_back(name);
    return true;
  }

  const v1::Group& target_of(const std::string& name) const {
    return *find_group(cluster_.workloads.at(name), v1::Group::TARGET);
  }

  // The cluster as the member will find it. One that is only stored takes no room from the others.
  Cluster room_for(const Member& member) const {
    Strings gone;
    for (const auto& [name, workload] : cluster_.workloads) {
      if (workload.kind() == v1::Workload::SERVICE && name != member.name() && (member.asleep() || !has(kept_, name)))
        gone.push_back(name);
    }
    Cluster room = without(cluster_, gone);
    for (const std::string& name : starting_) {
      if (member.asleep() || find_member(name)->asleep()) continue;
      room.workloads[name].set_name(name);
      *room.workloads[name].add_groups() = target_of(name);
    }
    return room;
  }

  // A member that was asleep and is no longer stored is prepared like the others, and then stopped.
  Result<> start(const Member& member) {
    const std::string& name = member.name();
    const v1::Group& saved = member.group();
    AttemptInputs inputs = TRY(sources_.attempt_inputs());
    inputs.force = saved.forced();
    inputs.asleep = member.asleep();
    const bool has_its_nodes = std::ranges::all_of(saved.nodes(), [&](const std::string& id) {
      return cluster_.node(id).online && !cluster_.node(id).node.drained();
    });
    const v1::Group* stopped = find_as_saved(cluster_, sources_, member, v1::Group::TARGET);
    Intent intent = TRY(stopped != nullptr && has_its_nodes && std::ranges::equal(stopped->nodes(), saved.nodes())
                            ? start_workload(room_for(member), name, member.revision().launch(), inputs)
                            : begin_group(member, inputs, has_its_nodes));
    Change& change = *intent.change;
    change.workload.mutable_serving()->set_replica_of(member.replica_of());
    v1::Group& group = *find_group(change.workload, v1::Group::TARGET);
    v1::Attempt& attempt = coming_attempt(group);
    attempt.clear_overlaps();
    for (int rank = 0; rank < group.nodes_size(); ++rank) {
      for (v1::Port& port : *attempt.mutable_plan()->mutable_ranks(rank)->mutable_spec()->mutable_ports())
        port.set_inherited(member.asleep() || is_port_held(cluster_, group.nodes(rank), port.number()));
    }
    change.events.clear();
    change.record(EventType::kProfile, fmt::format("preparing revision {} on {}, for the profile {}", group.revision(),
                                                   node_names(cluster_, group), profile_.name()));
    v1::IntentReply& reply = use_.members[name];
    reply.set_attempt(attempt.id());
    reply.mutable_warnings()->Assign(intent.warnings.begin(), intent.warnings.end());
    if (const Result<const v1::Launch*> present = target_launch(before_, sources_, name)) {
      for (const std::string& line : describe_changes(**present, member.revision().launch())) reply.add_changes(line);
    }
    put(std::move(change));
    starting_.push_back(name);
    return {};
  }

  // A revision that the deployment still has keeps its number, so that daily switches do not crowd out its history.
  Result<Intent> begin_group(const Member& member, AttemptInputs inputs, bool has_its_nodes) {
    v1::Launch launch = member.revision().launch();
    if (has_its_nodes && launch.pinned_nodes().empty()) {
      for (const std::string& id : member.group().nodes()) launch.add_pinned_nodes(cluster_.node(id).node.name());
    }
    uint32_t known = 0;
    v1::Outcome outcome = member.group().outcome();
    for (const auto& [number, stored] : TRY(sources_.outcomes(member.name()))) {
      if (known == member.revision().number() || !is_revision_of(sources_, member, number, stored)) continue;
      known = number;
      outcome = stored;
    }
    inputs.serving = saved_settings(cluster_, member);
    Intent intent = TRY(run_workload(room_for(member), member.name(), launch, inputs, false, outcome));
    v1::Workload& workload = intent.change->workload;
    if (known > 0) {
      find_group(workload, v1::Group::TARGET)->set_revision(known);
      workload.set_last_revision(workload.last_revision() - 1);
    } else {
      v1::Revision& revision = intent.change->revision.emplace(member.revision());
      revision.set_number(workload.last_revision());
      revision.set_created_unix_ms(inputs.unix_ms);
    }
    return intent;
  }

  // Stopped ones count too, since a request or the user may start them meanwhile.
  Strings find_displaced() {
    Strings displaced;
    for (const auto& [name, workload] : cluster_.workloads) {
      const Member* member = find_member(name);
      if (workload.kind() != v1::Workload::SERVICE || (member != nullptr && !member->asleep())) continue;
      displaced.push_back(name);
      if (is_running(before_.workload(name)) && is_running(workload)) use_.stopped.push_back(name);
    }
    return displaced;
  }

  void make_wait(const Strings& displaced) {
    Strings attempts;
    for (const std::string& name : starting_) attempts.push_back(coming_attempt(target_of(name)).id());
    for (const std::string& name : starting_) {
      edit(name, [&](Change& change) {
        v1::Attempt& attempt = coming_attempt(*find_group(change.workload, v1::Group::TARGET));
        attempt.mutable_prepares_with()->Assign(attempts.begin(), attempts.end());
        attempt.mutable_displaces()->Assign(displaced.begin(), displaced.end());
      });
    }
  }

  const Cluster& before_;
  Cluster cluster_;
  Sources& sources_;
  const v1::Profile& profile_;
  ProfileUse use_;
  Strings kept_;
  Strings starting_;
};

}  // namespace

Result<v1::Profile> make_profile(const Cluster& cluster, Sources& sources, const std::string& name,
                                 const Strings& left_out) {
  TRY(check_name(name, "profile"));
  v1::Profile profile;
  profile.set_name(name);
  for (const auto& [own, workload] : cluster.workloads) {
    TRY(check_not_lent(workload));
    const v1::Group* target = find_group(workload, v1::Group::TARGET);
    if (workload.kind() != v1::Workload::SERVICE || target == nullptr || workload.serving().selftest() ||
        has(left_out, own))
      continue;
    const v1::Group& group = serving_group(workload) != nullptr ? *serving_group(workload) : *target;
    if (!is_active(group) && (!workload.serving().on_demand() || group.attempt().has_fault())) continue;
    if (awaits_profile(coming_attempt(*target)) || is_rolling_out(workload))
      return fail(own + " is being replaced", "wait for that to finish; `sparkd status` shows it");
    if (workload.uneven())
      return fail(fmt::format("the replicas of {} are on different revisions", own),
                  fmt::format("finish its update with `sparkd start {0}`, or run `sparkd rollback {0}`", own));
    Member& member = *profile.add_members();
    member.set_name(own);
    *member.mutable_revision() = TRY(sources.revision(own, group.revision()));
    *member.mutable_group() = saved_group(workload, group);
    member.set_asleep(!is_active(group));
    member.set_replica_of(workload.serving().replica_of());
  }
  if (profile.members().empty())
    return bad_input("no deployment runs, so there is nothing to save", "run the profile's deployments first");
  return profile;
}

bool is_in_use(const Cluster& cluster, Sources& sources, const v1::Profile& profile) {
  const auto is_there = [&](const Member& member) {
    const v1::Group* target = find_as_saved(cluster, sources, member, v1::Group::TARGET);
    return target != nullptr && !awaits_profile(coming_attempt(*target)) && (member.asleep() || is_active(*target));
  };
  const auto is_extra = [&](const auto& it) {
    return it.second.kind() == v1::Workload::SERVICE && !it.second.serving().on_demand() &&
           std::ranges::count(profile.members(), it.first, &Member::name) == 0 &&
           std::ranges::any_of(it.second.groups(), [](const v1::Group& group) {
             return is_active(group) && !awaits_profile(coming_attempt(group));
           });
  };
  return std::ranges::all_of(profile.members(), is_there) && std::ranges::none_of(cluster.workloads, is_extra);
}

Result<ProfileUse> use_profile(const Cluster& cluster, Sources& sources, const v1::Profile& profile) {
  for (const auto& [name, workload] : cluster.workloads) TRY(check_not_lent(workload));
  return ProfileUser(cluster, sources, profile).use();
}

}  // namespace sparkd::core
