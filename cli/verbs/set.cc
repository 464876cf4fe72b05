// `set` and `update`, which change a deployment by its name.
#include "cli/output/change_text.h"
#include "cli/progress/replicas.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/stored_bundle.h"
#include "cli/sources/trust.h"
#include "cli/verbs/run.h"
#include "cli/verbs/verbs.h"

namespace sparkd::cli {
namespace {

struct SetOptions : DeployOptions {
  SetOptions() {
    omit({&name, &build});
    Parameter& first = parameter_of(&completed(recipe));
    first.names = "NAME";
    first.help = "The deployment";
    first.count = Parameter::Count::kRequired;
  }

  List unset = repeatable("--unset", "KEY",
                          "Take back an option, a key of -o, a variable, an engine's flag, a mount's target or a mod; "
                          "repeatable");
  Flag dry_run = flag("--dry-run", "Only show what would change");
};

struct UpdateOptions : DeploymentOptions {
  Text recipe = text("RECIPE", "", "Where its recipe is now (default: where it came from)");
  Flag dry_run = flag("--dry-run", "Only show what would change, and download no image or model");
  Flag trust = flag("--trust", "Run a recipe or mod from a URL or an untrusted registry without asking");
  Flag force = flag("--force", "Start it even if sparkd's checks say that it will fail");
  Flag detach = detach_flag();
};

Result<v1::RunDiff> difference_to(const Client& client, const LoadedBundle& loaded, bool asks_for_newer) {
  constexpr std::chrono::minutes kTimeForTheHub{11};
  v1::RunRequest request = loaded.request;
  request.set_asks_for_newer(asks_for_newer && !loaded.resolved.launch.offline());
  v1::RunDiff diff = TRY(client.call(&Api::DiffRun, request, kTimeForTheHub));
  if (const size_t replicas = with_replicas(TRY(client.status()), request.name()).size();
      replicas != loaded.resolved.replicas) {
    diff.add_changes(fmt::format("replicas: {} -> {}", replicas, loaded.resolved.replicas));
    diff.set_action(v1::RunDiff::UPDATE);
  }
  return diff;
}

Result<> show_difference(const Client& client, const LoadedBundle& loaded, bool asks_for_newer, bool json) {
  v1::RunDiff diff = TRY(difference_to(client, loaded, asks_for_newer));
  for (const core::Strings* warnings : {&loaded.warnings, &loaded.resolved.warnings})
    diff.mutable_warnings()->Add(warnings->begin(), warnings->end());
  const std::string& name = loaded.request.name();
  if (json) return print_json_result(name, diff);
  for (const std::string& warning : diff.warnings()) warn(warning);
  if (!diff.changes().empty()) {
    print(fmt::format("{} would change:\n{}", name, changes_text({diff.changes().begin(), diff.changes().end()})));
  } else {
    print(name + (diff.action() == v1::RunDiff::START ? " would be started as it is" : " would not change"));
  }
  return {};
}

Result<> set_options(const SetOptions& options) {
  const RunSteps steps{options.pull, options.prepare_only, options.detach, options.json};
  TRY(check_run_steps(steps, options.rollback_on_failure));
  if (options.rest.empty() && options.first_given_except({&options.recipe, &options.json, &options.detach}).empty())
    return bad_input("no option was given",
                     fmt::format("write, for example, `sparkd set {} -o max_model_len=32768`", options.recipe));
  BundleSpec given = TRY(bundle_spec(options, options.recipe, options.rest));
  add_serving_options(options, given.options);
  const Client client = TRY(find_controller(LocalCluster::kResume));
  LoadedBundle loaded =
      TRY(change_bundle(TRY(client.call(&Api::GetRequest, named(options.recipe))), given, options.unset));
  loaded.warnings = options.warnings;
  loaded.request.set_rollback_on_failure(options.rollback_on_failure);
  loaded.request.set_force(options.force);
  loaded.request.set_may_sleep(!options.rollback_on_failure);
  loaded.request.set_keeps_versions(!options.pull && !options.image);
  // Whoever ran the recipe has agreed to those commands, on their own machine.
  loaded.resolved.client_hooks.clear();
  loaded.resolved.stop_after_hooks = false;
  if (options.dry_run) return show_difference(client, loaded, options.pull, options.json);
  TRY(confirm_untrusted(loaded, options.trust, options.consent));
  return run_bundle(client, std::move(loaded), steps);
}

// A registry or a Hub that cannot be reached does not hold back the rest of an update.
Result<> fetch_newer(const Client& client, LoadedBundle& loaded) {
  if (loaded.resolved.launch.offline()) {
    loaded.warnings.emplace_back("it runs with --offline, so no newer image or model is looked for");
    return {};
  }
  const v1::RunDiff asked = TRY(difference_to(client, loaded, true));
  if (asked.warnings().empty()) return pull_newest(client, loaded);
  loaded.warnings.insert(loaded.warnings.end(), asked.warnings().begin(), asked.warnings().end());
  if (asked.changes_size() == TRY(difference_to(client, loaded, false)).changes_size()) return {};
  if (const Result<> pulled = pull_newest(client, loaded); !pulled) loaded.warnings.push_back(one_line(pulled.error()));
  return {};
}

Result<> update_deployment(const UpdateOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  v1::RunRequest stored = TRY(client.call(&Api::GetRequest, named(options.name)));
  stored.set_force(options.force);
  LoadedBundle loaded = TRY(reload_bundle(stored, options.recipe));
  loaded.request.set_rollback_on_failure(true);
  loaded.request.set_may_sleep(true);
  loaded.request.set_force(options.force);
  if (options.dry_run) return show_difference(client, loaded, true, options.json);
  TRY(confirm_untrusted(loaded, options.trust));
  TRY(fetch_newer(client, loaded));
  return run_bundle(client, std::move(loaded), {.detach = options.detach, .json = options.json});
}

}  // namespace

Verb set_verb() {
  return {"set", "Change a deployment's options, with no need for its recipe's file", set_options,
          "Takes the options of `sparkd run`, and adds them to those given so far. Arguments after -- go to the "
          "engine.\nThe image and the model's commit stay as they are, unless you pass --pull or --image.",
          Rest::kEngineFlags};
}

Verb update_verb() {
  return {"update", "Read a deployment's recipe again, and take a newer image and model", update_deployment,
          "The options given so far are kept. If the new engine fails to start, the revision that served returns."};
}

}  // namespace sparkd::cli
