#include "cli/verbs/run.h"

#include <unistd.h>

#include "cli/progress/replicas.h"
#include "cli/progress/transfers.h"
#include "cli/progress/trial.h"
#include "cli/progress/waiting.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/trust.h"
#include "cli/verbs/new_images.h"
#include "cli/verbs/verbs.h"
#include "core/plan/hooks.h"
#include "platform/process.h"

namespace sparkd::cli {
namespace {

Result<> finish_hooks(const Client& client, const core::Resolved& resolved, std::vector<Started>& all, bool json) {
  core::Strings names;
  for (const Started& it : all) {
    if (!it.intent.unchanged()) TRY(run_post_commands(resolved, it.workload, json));
    names.push_back(it.workload.name());
  }
  const auto is_unchanged = [](const Started& it) { return it.intent.unchanged(); };
  if (!resolved.stop_after_hooks || std::ranges::all_of(all, is_unchanged)) return {};
  TRY(client.stop(names.front()));
  for (const std::string& warning : TRY(await_end(client, names))) warn(warning);
  for (Started& it : all) it.workload = TRY(status_of(client, it.workload.name()));
  return {};
}

Result<> prepare_only(const Client& client, const LoadedBundle& loaded, bool json) {
  core::Strings warnings = loaded.resolved.warnings;
  warnings.insert(warnings.end(), loaded.warnings.begin(), loaded.warnings.end());
  for (const std::string& warning : warnings) warn(warning);
  return with_trial(client, loaded, std::nullopt, [&](const v1::WorkloadStatus& trial) -> Result<> {
    core::Strings nodes;
    for (const v1::RankStatus& rank : trial.groups(0).ranks()) nodes.push_back(rank.node());
    json ? print_json_list("prepared", nodes, warnings)
         : print(fmt::format("{} can be prepared on {}. No engine was started or stopped.", loaded.request.name(),
                             core::join(nodes, ", ")));
    return {};
  });
}

Result<> run(const DeployOptions& options) {
  const RunSteps steps{options.pull, options.prepare_only, options.detach, options.json, options.build, options.trust};
  TRY(check_run_steps(steps, options.rollback_on_failure));
  // A recipe that cannot work is refused before a cluster is started for it.
  LoadedBundle loaded = TRY(load_deployment(options, ModFiles::kPack));
  loaded.request.set_rollback_on_failure(options.rollback_on_failure);
  loaded.request.set_force(options.force);
  if (const v1::Origin& origin = loaded.request.bundle().origin(); !origin.summary().empty())
    note(origin.summary() + ".");
  TRY(confirm_untrusted(loaded, options.trust, options.consent));
  const Client client = TRY(find_controller(LocalCluster::kCreate));
  return run_bundle(client, std::move(loaded), steps);
}

}  // namespace

Result<> check_run_steps(const RunSteps& steps, bool rolls_back) {
  if (!steps.prepare_only || (!steps.detach && !rolls_back)) return {};
  return bad_input("--prepare-only starts nothing to detach from or to roll back", "leave the other option out");
}

Result<> pull_newest(const Client& client, const LoadedBundle& loaded) {
  v1::PullRequest pull;
  *pull.mutable_run() = loaded.request;
  pull.set_refresh(true);
  return check_nodes(TRY(follow_pull(client, pull)));
}

Result<> run_bundle(const Client& client, LoadedBundle loaded, const RunSteps& steps) {
  TRY(offer_build(client, loaded, steps.build, steps.trust, steps.json));
  if (steps.pull) TRY(pull_newest(client, loaded));
  TRY(client.put_blobs(loaded.blobs));
  if (steps.prepare_only) return prepare_only(client, loaded, steps.json);

  const core::Resolved& resolved = loaded.resolved;
  if (steps.detach && (!resolved.client_hooks.empty() || resolved.stop_after_hooks))
    loaded.warnings.emplace_back("with --detach, `post_commands` and `stop_after_post` have no effect");
  std::vector<Started> all = TRY(deploy(client, loaded, steps.detach));
  if (!steps.detach) TRY(finish_hooks(client, resolved, all, steps.json));
  print_outcomes(all, steps.json);
  return {};
}

Result<> run_post_commands(const core::Resolved& resolved, const v1::WorkloadStatus& workload, bool keep_output_clean) {
  const core::HookSite site{workload.name(), workload.groups(0).id(), workload.endpoint()};
  for (const v1::Step& hook : resolved.client_hooks) {
    core::Strings words;
    for (const v1::Variable& variable : core::hook_variables(resolved.launch, site))
      words.push_back(variable.name() + "=" + variable.value());
    words.insert(words.end(), {"timeout", "--foreground", "-k", "5", std::to_string(hook.timeout_s()), "bash", "-c",
                               core::finish_hook(hook, resolved.launch, site).text()});
    note("Running " + hook.name());
    const int status = TRY(platform::run_program(words, keep_output_clean ? STDERR_FILENO : STDOUT_FILENO));
    if (status == 0) continue;
    const bool late = status == platform::kTimedOut && hook.timeout_s() > 0;
    return fail(hook.name() + (late ? fmt::format(" did not end within {} s", hook.timeout_s())
                                    : fmt::format(" exited with status {}", status)),
                fmt::format("mend it in the recipe. The engine still serves at {}", workload.endpoint()),
                "this machine");
  }
  return {};
}

Verb run_verb() {
  return {"run", "Serve a recipe, or replace the deployment that it started", run,
          "Arguments after -- go to the engine on every rank. With no recipe, they are the whole command.\n"
          "Returns once a real completion has come back. Ctrl-C detaches; only `sparkd stop` stops.\n"
          "The flags of run-recipe.sh, launch-cluster.sh and `sparkrun run` work too, or say what replaces them.",
          Rest::kEngineFlags};
}

}  // namespace sparkd::cli
