#include "daemon/handlers/replacement.h"

#include "core/plan/changes.h"
#include "core/reconcile/serving.h"
#include "daemon/handlers/intents.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

const v1::Workload& workload_of(const State& state, const std::string& name) {
  const auto& all = state.cluster().workloads;
  return all.contains(name) ? all.at(name) : v1::Workload::default_instance();
}

const v1::Group* target_of(const State& state, const std::string& name) {
  return core::find_group(workload_of(state, name), v1::Group::TARGET);
}

// The deployment that the request is a further replica of, if any.
Result<std::string> original_of(const State& state, const DeployRequest& deploy) {
  const std::string& name = deploy.request.name();
  const std::string suffix = core::replica_name("", deploy.request.bundle().options().replica());
  if (!name.ends_with(suffix)) return bad_input(name + " is not the name of that replica", "end it in " + suffix);
  std::string original = suffix.empty() ? "" : name.substr(0, name.size() - suffix.size());
  const std::string& before = workload_of(state, name).serving().replica_of();
  if (target_of(state, name) == nullptr || before == original) return original;
  return bad_input(
      before.empty() ? name + " is a deployment of its own" : fmt::format("{} is a replica of {}", name, before),
      fmt::format("use another name, or run `sparkd rm {}` first", name));
}

core::Strings changes_to_settings(const State& state, const DeployRequest& deploy) {
  const v1::Group* target = target_of(state, deploy.request.name());
  if (target == nullptr) return {};
  return core::describe_changes(core::settings_of(workload_of(state, deploy.request.name()), *target),
                                deploy.resolved.serving);
}

// On a node that cannot filter, only a new start changes who reaches the engine.
Result<bool> must_rebind(State& state, const DeployRequest& deploy, v1::Group target) {
  *target.mutable_outcome()->mutable_serving() = deploy.resolved.serving;
  const Result<v1::Plan> plan = core::plan_group(state.cluster(), deploy.request.name(), deploy.resolved.launch, target,
                                                 TRY(state.attempt_inputs()));
  return plan && plan->bound_narrowly() != target.attempt().plan().bound_narrowly();
}

Result<core::Strings> changes_to_launch(State& state, const DeployRequest& deploy) {
  const v1::Group* target = target_of(state, deploy.request.name());
  if (target == nullptr) return core::Strings();
  core::Strings changes =
      core::describe_changes(*TRY(state.launch(deploy.request.name(), target->revision())), deploy.resolved.launch);
  changes.insert(changes.end(), deploy.moves.begin(), deploy.moves.end());
  if (changes.empty() && TRY(must_rebind(state, deploy, *target)))
    changes.emplace_back("the address that the engine listens on");
  return changes;
}

bool is_to_sleep(const State& state, const DeployRequest& deploy) {
  const v1::Group* target = target_of(state, deploy.request.name());
  return deploy.request.may_sleep() && deploy.resolved.serving.on_demand() &&
         (target == nullptr || !core::is_active(*target));
}

Result<v1::IntentReply> begin_revision(State& state, const DeployRequest& deploy, const std::string& original) {
  const std::string& name = deploy.request.name();
  core::AttemptInputs inputs = TRY(state.attempt_inputs());
  inputs.model = deploy.model;
  inputs.force = deploy.request.force();
  inputs.serving = deploy.resolved.serving;
  v1::Revision revision;
  revision.set_created_unix_ms(platform::unix_ms());
  *revision.mutable_bundle() = deploy.request.bundle();
  *revision.mutable_launch() = deploy.resolved.launch;
  const auto start = [&](const core::Cluster& cluster) {
    return core::run_workload(cluster, name, deploy.resolved.launch, inputs, deploy.request.rollback_on_failure());
  };
  core::Clearance clearance;
  if (is_to_sleep(state, deploy)) {
    clearance.intent = TRY(core::store_asleep(state.cluster(), name, deploy.resolved.launch, inputs));
  } else {
    clearance = TRY(core::start_with_room(state.cluster(), name, start));
    core::try_spare_port(state.cluster(), TRY(submission_of(state, deploy.request)), inputs, clearance.intent,
                         revision);
  }
  const bool stands_in = core::new_attempt(clearance.intent).stands_in();
  const bool interrupts = core::wants_overlap(state.cluster(), name, deploy.resolved.launch) &&
                          !core::new_attempt(clearance.intent).overlaps();
  clearance.intent.change->workload.mutable_serving()->set_replica_of(original);
  revision.set_number(clearance.intent.change->workload.last_revision());
  v1::IntentReply reply = TRY(apply(state, clearance, &revision));
  if (interrupts)
    reply.add_notes("The old ranks are stopped first. The gateway's requests wait, or go to another replica.");
  if (stands_in)
    reply.add_notes(
        "So that no request fails, it starts on a spare port, and then again on its own. With `--expose gateway` it "
        "would start once.");
  return reply;
}

Result<v1::IntentReply> replace(State& state, const DeployRequest& deploy, const std::string& original) {
  const std::string& name = deploy.request.name();
  const core::Strings changes = TRY(changes_to_launch(state, deploy));
  if (const v1::Group* target = target_of(state, name)) {
    if (changes.empty() && (core::is_live(target->attempt()) || target->has_next()))
      return begin_again(state, name, core::start_workload);
    if (changes.empty() && is_to_sleep(state, deploy))
      return apply(state, TRY(core::stop_workload(state.cluster(), name)));
    const v1::Group* old = core::find_group(workload_of(state, name), v1::Group::PREDECESSOR);
    if (old != nullptr &&
        core::describe_changes(*TRY(state.launch(name, old->revision())), deploy.resolved.launch).empty())
      return apply(state, core::keep_predecessor(state.cluster(), name));
  }
  v1::IntentReply reply = TRY(begin_revision(state, deploy, original));
  reply.mutable_changes()->Assign(changes.begin(), changes.end());
  return reply;
}

}  // namespace

Result<v1::RunDiff> diff_of(State& state, const DeployRequest& deploy) {
  const v1::Group* target = target_of(state, deploy.request.name());
  TRY(original_of(state, deploy));
  // What no removal or eviction would mend, such as too few nodes.
  core::Cluster empty = state.cluster();
  empty.workloads.clear();
  const auto check_nodes = [&] {
    return state.attempt_inputs().and_then([&](const core::AttemptInputs& it) {
      return core::place_group(empty, deploy.request.name(), deploy.resolved.launch, it);
    });
  };
  v1::RunDiff diff;
  if (target == nullptr) {
    TRY(check_nodes());
    diff.set_action(v1::RunDiff::CREATE);
    return diff;
  }
  for (const std::string& change : TRY(changes_to_launch(state, deploy))) diff.add_changes(change);
  for (const std::string& change : changes_to_settings(state, deploy)) diff.add_changes(change);
  const bool starts = !core::is_live(target->attempt()) && !target->has_next() &&
                      (!is_to_sleep(state, deploy) || target->attempt().has_fault());
  diff.set_action(!diff.changes().empty() ? v1::RunDiff::UPDATE : starts ? v1::RunDiff::START : v1::RunDiff::NONE);
  if (diff.action() != v1::RunDiff::NONE) TRY(check_nodes());
  return diff;
}

Result<v1::IntentReply> carry_out(State& state, const DeployRequest& deploy) {
  const std::string& name = deploy.request.name();
  TRY(core::check_not_orphaned(state.cluster(), name));
  const std::string original = TRY(original_of(state, deploy));
  const core::Strings settings = changes_to_settings(state, deploy);
  v1::IntentReply reply = TRY(replace(state, deploy, original));
  // A new revision has them already. One that stays takes them over.
  if (const core::Strings left = changes_to_settings(state, deploy); !left.empty()) {
    core::Change change{workload_of(state, name)};
    *core::find_group(change.workload, v1::Group::TARGET)->mutable_outcome()->mutable_serving() =
        deploy.resolved.serving;
    change.record(core::EventType::kSettings, core::join(left, ", "));
    TRY(state.commit(change));
  }
  for (const std::string& setting : settings) reply.add_notes("Setting " + setting);
  return reply;
}

Result<core::Submission> submission_of(State& state, const v1::RunRequest& request) {
  const auto& chosen = request.tuned().files();
  core::Submission submission{
      request.name(), request.bundle(), {chosen.begin(), chosen.end()}, request.tuned().insists()};
  if (!request.has_tuned()) submission.tuned = TRY(state.store().tuned());
  return submission;
}

}  // namespace sparkd::daemon
