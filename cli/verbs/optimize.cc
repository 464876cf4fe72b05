#include "cli/input/prompt.h"
#include "cli/output/json_parts.h"
#include "cli/output/optimization_json.h"
#include "cli/output/optimization_text.h"
#include "cli/progress/experiments.h"
#include "cli/verbs/verbs.h"
#include "core/model/names.h"
#include "core/optimize/load.h"

namespace sparkd::cli {
namespace {

Result<v1::Optimization::Objective> parse_objective(const std::string& text) {
  const core::Strings names{"throughput", "latency", "start"};
  const auto found = std::ranges::find(names, core::lower(text));
  if (found != names.end()) return v1::Optimization::Objective(found - names.begin());
  return bad_input(fmt::format("`{}` is no objective{}", text, core::did_you_mean(text, names)),
                   "give throughput, latency or start");
}

struct OptimizeOptions : Options {
  OptionalText deployment = completed(positional("NAME", "The deployment"));
  const std::optional<v1::Optimization::Objective>& objective =
      parsed("--for", "WHAT", parse_objective,
             "throughput (tokens a second in total), latency (the time of a request) or start (the time to ready)");
  Number budget_s = duration("--budget", "The longest that the deployment may be away (default: 2h)");
  Text profile =
      text("--profile", "chat|coding-agent|batch", "Send this load in place of one from the gateway's history");
  Number concurrency = number("--clients", "N", {1, core::kMaxLoadConcurrency},
                              "Send this many requests at once (default: as in the history or the profile)");
  List tries = repeatable("--try", "KEY=A,B", "Try these values first, as -o sets them; repeatable");
  List keeps = comma_list("--keep", "KEY", "Leave this setting as it is; repeatable");
  Flag lossy = flag("--lossy", "Also try settings that change the answers, such as an 8-bit KV cache");
  Flag apply = flag("--apply", "Make better settings the deployment's next revision");
  Flag dry_run = flag("--dry-run", "Only say what would be tried");
  Flag yes = flag("--yes,-y", "Do not ask before the deployment is stopped");
  Text name = text("--name", "NAME", "The optimization's name (default: optimize-N)");
  Flag detach = detach_flag();
  ResultOptions format = include<ResultOptions>();
};

Result<v1::Experiment> experiment_for(const OptimizeOptions& options) {
  if (!options.deployment) return bad_input("no deployment was named", "write `sparkd optimize NAME --for throughput`");
  if (!options.objective) return bad_input("--for is missing", "add --for throughput, --for latency or --for start");
  if (options.budget_s == 0) return bad_input("the budget is 0", "give a time such as 2h", "--budget");
  v1::Experiment experiment;
  experiment.set_name(options.name);
  experiment.set_subject(fmt::format("{}, for {}", *options.deployment,
                                     core::lower(v1::Optimization::Objective_Name(*options.objective))));
  v1::Optimization::Request& request = *experiment.mutable_optimization()->mutable_request();
  TRY(core::check_name(*options.deployment, "deployment"));
  request.set_deployment(*options.deployment);
  request.set_objective(*options.objective);
  request.set_budget_s(options.budget_s.value_or(0));
  request.set_profile(
      core::replace_all(core::replace_all(core::lower(core::printable(options.profile)), "_", "-"), " ", "-"));
  request.set_concurrency(options.concurrency.value_or(0));
  request.mutable_tries()->Assign(options.tries.begin(), options.tries.end());
  request.mutable_keeps()->Assign(options.keeps.begin(), options.keeps.end());
  request.set_lossy(options.lossy);
  request.set_applies(options.apply);
  return experiment;
}

Result<> optimize(const OptimizeOptions& options) {
  const v1::Experiment wanted = TRY(experiment_for(options));
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Experiment planned = TRY(client.call(&Api::PlanOptimization, wanted));
  const v1::Optimization& plan = planned.optimization();
  if (options.dry_run) {
    options.format.json ? write({{"optimization", optimization_json(planned)}}) : print(optimization_plan_text(plan));
    return {};
  }
  note(optimization_plan_text(plan) + "\n");
  if (!plan.axes().empty() && !options.yes && !options.format.json && has_terminal() && !confirm("Begin?"))
    return bad_input("nothing was changed", "to begin, answer y or pass --yes");
  const std::string name = TRY(client.call(&Api::SubmitExperiment, wanted)).name();
  if (!options.detach && !plan.axes().empty())
    note(fmt::format("The optimization is {0}. `sparkd optimize stop {0}` brings {1} back early.", name,
                     *options.deployment));
  return follow_experiment(client, name, options.format, options.detach);
}

}  // namespace

Verb optimize_verb() {
  return {"optimize",     "Search for a deployment's fastest settings that give the same answers",
          optimize,       "The deployment is stopped meanwhile, and comes back whatever happens. Ctrl-C detaches.",
          Rest::kNothing, experiment_verbs()};
}

}  // namespace sparkd::cli
