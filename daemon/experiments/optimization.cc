#include "daemon/experiments/optimization.h"

#include "core/control/loan.h"
#include "core/control/rollout.h"
#include "core/experiments/experiment.h"
#include "core/experiments/trials.h"
#include "core/model/fault.h"
#include "core/optimize/plan.h"
#include "core/optimize/search.h"
#include "core/reconcile/serving.h"
#include "core/reconcile/status.h"
#include "daemon/experiments/benchmark.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;

Result<> lend(State& state, const v1::Experiment& experiment) {
  const core::Cluster& cluster = state.cluster();
  const std::string& name = experiment.optimization().request().deployment();
  if (!core::lent_to(cluster, experiment.name()).empty()) return {};
  TRY(core::check_as_planned(cluster, state, experiment.optimization()));
  TRY(state.apply(core::lend_deployment(cluster, name, experiment.name())));
  return {};
}

// The deployment finishes its requests, and its memory is back, before any trial starts.
Result<> borrow_nodes(ExperimentContext& context) {
  v1::Optimization& optimization = *context.experiment.mutable_optimization();
  const std::string& name = optimization.request().deployment();
  if (optimization.began_unix_ms() == 0) {
    TRY(context.control.change(lend, context.experiment));
    optimization.set_began_unix_ms(platform::unix_ms());
    TRY(context.save());
  }
  // The last trial has to end, and the deployment to start.
  const double seconds = optimization.request().budget_s() * 0.98 - optimization.start_seconds() * 1.1;
  context.borrow(name, optimization.began_unix_ms() + static_cast<int64_t>(seconds * 1000));
  context.set_activity("stopping " + name);
  return context.await_end(name);
}

bool has_rebooted(const v1::Optimization& optimization) {
  if (optimization.trials().empty()) return false;
  const v1::Trial& last = *optimization.trials().rbegin();
  return last.has_ending() && (last.ending() == v1::REBOOT || last.ending() == v1::UNCLEAN_REBOOT);
}

// Returns the name of one of the borrowed nodes that is offline, if any is.
std::string offline_node(const core::Cluster& cluster, const v1::Optimization& optimization) {
  for (const auto& [id, view] : cluster.nodes) {
    if (!view.online && core::has(optimization.nodes(), view.node.name())) return view.node.name();
  }
  return "";
}

// A trial that fails is only a result, unless nothing can be compared without it or it may have frozen a machine.
Result<> check_can_go_on(const v1::Experiment& experiment, const std::string& offline) {
  const v1::Optimization& optimization = experiment.optimization();
  const v1::Trial& last = *optimization.trials().rbegin();
  const v1::Variant& variant = *experiment.variants().rbegin();
  if (has_rebooted(optimization) || (!offline.empty() && variant.points(0).has_fault()))
    return fail(fmt::format("{} during the trial of {}",
                            offline.empty() ? "a node rebooted" : offline + " went offline", variant.label()),
                core::resume_command(experiment) + " goes on" +
                    (core::is_forgotten(optimization) ? "" : ", without those settings"));
  if (optimization.trials_size() > 1 || last.state() != v1::Trial::FAILED) return {};
  Error error = core::to_error(variant.points(0).fault());
  error.cause = "the present settings cannot be measured: " + error.cause;
  error.remedy = core::replace_all(error.remedy, "choose another with --port", "optimize again, which takes another");
  return Failure(error);
}

// Each trial has a launch of its own, even with the settings of the one before.
Result<> begin_trial(ExperimentContext& context, const v1::Trial& trial) {
  const v1::Bundle bundle =
      TRY(context.control.read(core::trial_bundle, context.experiment.optimization(), core::choices_of(trial)));
  core::add_trial(context.experiment, trial, bundle, platform::unix_ms());
  context.experiment.clear_engine();
  context.set_activity("");
  return context.save();
}

Result<uint32_t> apply_leader(State& state, const v1::Optimization& optimization) {
  const core::Cluster& cluster = state.cluster();
  const std::string& name = optimization.request().deployment();
  v1::DeployRequest request =
      TRY(core::request_with(cluster, optimization, core::Evidence(optimization).leader().choices));
  request.set_keeps_versions(true);
  request.set_rolls_back(true);
  request.set_may_sleep(!cluster.workload(name).loan().was_active());
  request.set_force(TRY(core::find_target(cluster, name))->forced());
  TRY(state.apply(core::end_loan_with(cluster, state, request)));
  return TRY(core::find_target(cluster, name))->revision();
}

Result<> hand_back(ExperimentContext& context, const std::string& replica) {
  const bool rebooted = has_rebooted(context.experiment.optimization());
  const auto change_loan = [&](const auto& decide) {
    return context.control.change([&](State& state) -> Result<> {
      if (state.cluster().workload(replica).has_loan()) TRY(state.apply(decide(state)));
      return {};
    });
  };
  // After a reboot, a restart is the better start: it waits for the fabric's links.
  Result<> started =
      rebooted
          ? fail("a node rebooted while it was away")
          : context.retry(
                [&] {
                  return change_loan([&](State& state) { return core::end_loan(state.cluster(), state, replica); });
                },
                0min);
  if (started || context.interrupted()) return started;
  return change_loan([&](State& state) {
    return core::end_loan_later(state.cluster(), replica, started.error(), rebooted ? v1::REBOOT : v1::CRASH);
  });
}

// The control loop sees the start through by itself. So the wait ends where that may take any time.
Result<v1::WorkloadStatus> await_return(ExperimentContext& context, const std::string& name) {
  v1::WorkloadStatus shown;
  const auto has_settled = [&](const core::Cluster& cluster) {
    if (!core::find_target(cluster, name)) return true;
    const v1::Workload& first = cluster.workloads.at(name);
    for (const std::string& replica : core::replicas_of(cluster, name)) {
      shown = core::workload_status(cluster, cluster.workloads.at(replica), 0);
      context.set_activity(
          fmt::format("bringing {} back{}{}", replica, shown.reason().empty() ? "" : ": ", shown.reason()));
      if (!core::has(std::array{v1::Phase::READY, v1::Phase::STOPPED}, shown.phase()))
        return shown.phase() == v1::Phase::FAILED && !shown.groups(0).rolls_back() && !first.rollout().rolls_back();
    }
    return !core::is_rolling_out(first);
  };
  const auto usual = std::chrono::seconds(std::llround(context.experiment.optimization().start_seconds()));
  TRY(context.await(has_settled, 5min + 4 * usual));
  return shown;
}

}  // namespace

Result<> run_optimization(ExperimentContext& context) {
  v1::Optimization& optimization = *context.experiment.mutable_optimization();
  if (optimization.verdict() != v1::Optimization::OPEN) return {};
  if (optimization.began_unix_ms() > 0 || core::next_trial(optimization, optimization.request().budget_s()))
    TRY(borrow_nodes(context));
  while (optimization.began_unix_ms() > 0) {
    if (!core::has_running_trial(optimization)) {
      const std::optional<v1::Trial> next = core::next_trial(optimization, context.seconds_left());
      if (!next || context.seconds_left() <= 0) break;
      TRY(begin_trial(context, *next));
    }
    TRY(measure_variants(context));
    const std::string offline = context.control.read(offline_node, optimization);
    core::judge_trial(context.experiment, platform::unix_ms(), {context.seconds_left() <= 0, offline});
    TRY(check_can_go_on(context.experiment, offline));
    TRY(context.save());
  }
  optimization.set_verdict(core::conclude(optimization));
  return {};
}

Result<> return_deployment(ExperimentContext& context, bool may_apply) {
  v1::Experiment& experiment = context.experiment;
  v1::Optimization& optimization = *experiment.mutable_optimization();
  const std::string& name = optimization.request().deployment();
  const auto lent = [&] { return context.control.read(core::lent_to, experiment.name()); };
  const auto note_fault = [&](const std::string& words, Error error) {
    error.cause = fmt::format("{}: {}", words, one_line(error));
    error.place.clear();
    if (!experiment.has_fault()) *experiment.mutable_fault() = core::to_fault(error);
  };
  if (may_apply && optimization.request().applies() && optimization.verdict() == v1::Optimization::BETTER &&
      core::has(lent(), name)) {
    Result<> applied = context.retry(
        [&] {
          return context.control.change(apply_leader, optimization).map([&](uint32_t it) {
            optimization.set_applied_revision(it);
          });
        },
        0min);
    if (!applied && context.interrupted()) return applied;
    if (!applied) note_fault("the better settings cannot be applied", applied.error());
    TRY(context.save());
  }
  for (const std::string& replica : lent()) TRY(hand_back(context, replica));
  if (optimization.began_unix_ms() == 0) return {};
  const v1::WorkloadStatus status = TRY(await_return(context, name));
  const uint32_t revision = context.control.read([&](const core::Cluster& cluster) {
    return core::find_target(cluster, name).map([](const v1::Group* it) { return it->revision(); }).value_or(0);
  });
  const std::string remedy = fmt::format("see `sparkd why {}`", name);
  if (!core::has(std::array{v1::Phase::READY, v1::Phase::STOPPED, v1::Phase::NO_PHASE}, status.phase()))
    note_fault(status.name() + " does not serve yet",
               fail(status.reason().empty() ? "it is still starting" : status.reason(), remedy).value());
  if (optimization.applied_revision() > 0 && revision != optimization.applied_revision()) {
    optimization.clear_applied_revision();
    note_fault("the better settings were rolled back", fail("they failed to start", remedy).value());
  }
  return {};
}

}  // namespace sparkd::daemon
