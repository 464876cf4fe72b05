#include <re2/re2.h>

#include "cli/connection/find.h"
#include "cli/consent.h"
#include "cli/experiments.h"
#include "cli/output/terminal.h"
#include "cli/sources/bench_options.h"
#include "cli/sources/recipes.h"
#include "cli/sources/run_options.h"
#include "cli/verbs/verbs.h"
#include "core/experiments/experiment.h"
#include "core/experiments/sweep.h"
#include "core/model/phase.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"

namespace sparkd::cli {
namespace {

// Of the parameters of `run`, these mean something to the tool's own job too.
bool is_for_tool(const std::string& flag) {
  return core::has(core::words_of("--name --env --volume --node --executor --trust"), flag);
}

// The first that was given, or nothing.
std::string launch_flag(const Arguments& arguments) {
  for (const Parameter& parameter : recipe_parameters()) {
    std::string flag = core::split(parameter.names, ',').front();
    if (arguments.has(flag) && !is_for_tool(flag)) return flag;
  }
  return arguments.has("--sweep") ? "--sweep" : "";
}

bool is_server_url(const std::string& target) {
  static const RE2 url("(?i)https?://.*");
  static const RE2 recipe(R"(.*(\.ya?ml|/raw)(\?.*)?)");
  return RE2::FullMatch(target, url) && !RE2::FullMatch(target, recipe);
}

Result<std::string> base_url_of(const std::string& target) {
  static const RE2 url(
      R"(((?i:https?)://[^\s/?#@]+(?:/[^\s?#]*?)??)(?:/v1(?:/chat/completions|/completions|/models)?)?/*)");
  if (std::string base; RE2::FullMatch(target, url, &base)) return base + "/v1";
  return bad_input("a server's URL has no user, query or blank",
                   "write it like http://HOST:8000/v1; for a key, pass -e OPENAI_API_KEY=KEY");
}

Result<> check_known(const std::string& target, const v1::ClusterStatus& status) {
  const auto recipe = load_recipe(target);
  if (recipe || !is_unknown_recipe(recipe.error())) return {};
  core::Strings names;
  for (const v1::WorkloadStatus& it : status.workloads()) names.push_back(it.name());
  const std::string meant = core::did_you_mean(target, names);
  return bad_input(meant.empty() ? core::replace_all(recipe.error().cause, "such recipe", "such deployment or recipe")
                                 : "there is no such deployment or recipe" + meant,
                   core::to_integer(target) ? "separate a flag's values with commas"
                   : core::contains(target, ":")
                       ? "start a server's address with http://"
                       : "`sparkd status` and `sparkd recipe list` show them, and `sparkd bench list` the results",
                   target);
}

class Planner {
 public:
  Planner(const Arguments& arguments, Orders orders) : arguments_(arguments), orders_(std::move(orders)) {}

  Result<> add(const std::string& target) {
    const std::string flag = launch_flag(arguments_);
    if (is_server_url(target)) {
      if (!flag.empty())
        return bad_input(flag + " is for a recipe, and this is a server",
                         "leave it out; --tool-image names the tool's image", target);
      const std::string url = TRY(base_url_of(target));
      v1::Variant& variant = *TRY(add_served(url));
      variant.set_url(url);
      return orders_.add_points(nullptr, variant);
    }
    // With no cluster yet, the target can only be a recipe.
    const Result<Client> client = find_controller(LocalCluster::kResume);
    const v1::ClusterStatus status = client ? TRY(client->status()) : v1::ClusterStatus();
    const auto deployment = std::ranges::find(status.workloads(), target, &v1::WorkloadStatus::name);
    if (deployment == status.workloads().end())
      return check_known(target, status).and_then([&] { return add_recipe(target); });
    if (flag.empty() && deployment->phase() != v1::Phase::STOPPED && deployment->phase() != v1::Phase::FAILED)
      return add_deployment(target);
    if (load_recipe(target)) return add_recipe(target);
    if (!flag.empty())
      return bad_input(fmt::format("{} is for a recipe, and {} is a deployment", flag, target),
                       "give the path of its recipe");
    return fail(fmt::format("{} is {}", target, core::name_of(deployment->phase())),
                fmt::format("run `sparkd start {}`, or give the path of its recipe", target));
  }

  Result<> submit() {
    experiment_.set_name(arguments_.text("--name"));
    experiment_.set_stops_at_knee(arguments_.has("--knee"));
    experiment_.set_subject(subject_);
    TRY(core::accept_experiment(experiment_));
    const Client client = TRY(find_controller(LocalCluster::kCreate));
    TRY(client.put_blobs(blobs_));
    TRY(orders_.upload(client));
    const v1::ExperimentStatus status = TRY(client.submit_experiment(experiment_));
    if (!arguments_.has("--detach"))
      note(fmt::format("The benchmark is {}: {}, {}.", status.name(),
                       core::count_of(experiment_.variants_size(), "variant"),
                       core::count_of(status.total(), "point")));
    return see_experiment_through(client, status.name(), arguments_);
  }

 private:
  // What follows `--` is the tool's, and --name the benchmark's.
  Arguments launch_arguments(const std::string& recipe) const {
    Arguments launch = arguments_;
    launch.rest.clear();
    launch.values.erase("--name");
    launch.values["RECIPE"] = {recipe};
    return launch;
  }

  v1::Variant& add_variant(const std::string& label) {
    v1::Variant& variant = *experiment_.add_variants();
    variant.set_label(label);
    variant.mutable_tool_options()->set_image(arguments_.text("--tool-image"));
    return variant;
  }

  void mention(const std::string& target) { subject_ += (subject_.empty() ? "" : ", ") + target; }

  Result<v1::Variant*> add_served(const std::string& label) {
    v1::Variant& variant = add_variant(label);
    variant.mutable_tool_options()->MergeFrom(TRY(read_options(launch_arguments(label))));
    mention(label);
    return &variant;
  }

  Result<> add_deployment(const std::string& name) {
    const std::string text = TRY(TRY(find_controller()).history(name)).benchmark();
    const core::Value block = text.empty() ? core::Value() : TRY(core::parse_yaml(text, "the `benchmark` of " + name));
    v1::Variant& variant = *TRY(add_served(name));
    variant.set_deployment(name);
    return orders_.add_points(&block, variant);
  }

  Result<> add_recipe(const std::string& reference) {
    const std::vector<core::Strings> combinations = TRY(core::combine_sweeps(arguments_.all("--sweep")));
    for (const core::Strings& settings : combinations) {
      Arguments launch = launch_arguments(reference);
      for (const std::string& setting : settings) launch.values["--option"].push_back(setting);
      Gathered gathered = TRY(gather(launch, true));
      if (&settings == &combinations.front()) {
        TRY(get_consent(gathered, arguments_.has("--trust")));
        mention(gathered.request.name());
      }
      TRY(check_effect(gathered.resolved.warnings, settings));
      for (const core::Strings* warnings : {&gathered.warnings, &gathered.resolved.warnings}) {
        for (const std::string& warning : *warnings) {
          if (!core::has(warned_, warning)) warn(warned_.emplace_back(warning));
        }
      }
      blobs_.merge(gathered.blobs);
      v1::Variant& variant =
          add_variant(std::string(core::trim(gathered.request.name() + " " + core::join(settings, " "))));
      *variant.mutable_bundle() = gathered.request.bundle();
      const core::Value recipe = TRY(core::merge_documents(variant.bundle()));
      TRY(orders_.add_points(recipe.find("benchmark"), variant));
    }
    return {};
  }

  // It would take hours to find that nothing differs.
  Result<> check_effect(const core::Strings& warnings, const core::Strings& settings) const {
    const std::map<std::string, std::string> beaten{{"tensor_parallel", "--tp"},
                                                    {"pipeline_parallel", "--pp"},
                                                    {"data_parallel", "--dp"},
                                                    {"port", "--port"},
                                                    {"container", "--image"}};
    for (const std::string& setting : settings) {
      const std::string key = core::replace_all(setting.substr(0, setting.find('=')), "-", "_");
      if (beaten.contains(key) && arguments_.has(beaten.at(key)))
        return bad_input(fmt::format("{} would decide over `{}`", beaten.at(key), key), "leave one out", "--sweep");
      for (const std::string& warning : warnings) {
        if (const size_t start = warning.find(fmt::format("`{}` has no effect", key)); start != std::string::npos)
          return bad_input(core::replace_all(warning.substr(start), "; put engine flags after `--`", ""),
                           fmt::format("write {{{}}} in the recipe's command, or sweep env.NAME for a variable", key),
                           "--sweep");
      }
    }
    return {};
  }

  const Arguments& arguments_;
  Orders orders_;
  v1::Experiment experiment_;
  std::string subject_;
  std::map<std::string, std::string> blobs_;
  core::Strings warned_;
};

Result<> bench(const Arguments& arguments) {
  if (!arguments.has("TARGET"))
    return bad_input("there is nothing to measure",
                     "name a deployment, a recipe or a server's URL; see `sparkd bench --help`");
  Planner planner(arguments, TRY(Orders::read(arguments)));
  for (const std::string& target : arguments.all("TARGET")) TRY(planner.add(target));
  return planner.submit();
}

Result<> repeat(const Arguments& arguments) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Experiment source = TRY(client.experiment(arguments.text("NAME")));
  if (source.variants().empty())
    return bad_input(source.name() + " has no benchmark to repeat", "run `sparkd bench RECIPE`");
  v1::Experiment experiment;
  experiment.set_name(arguments.text("--name"));
  experiment.set_subject(source.subject());
  experiment.set_stops_at_knee(source.stops_at_knee());
  for (const core::Entrant& entrant : entrants_of(source)) {
    v1::Variant& variant = *experiment.add_variants();
    variant.set_source(entrant.reference);
    for (const v1::Point& point : entrant.variant.points()) *variant.add_points()->mutable_order() = point.order();
  }
  const std::string name = TRY(client.submit_experiment(experiment)).name();
  if (!arguments.has("--detach")) note("The benchmark is " + name);
  return see_experiment_through(client, name, arguments);
}

}  // namespace

Verb bench_verb() {
  const Parameter own_name{"--name", "NAME", "The benchmark's name (default: bench-N)"};
  Verb verb{"bench",
            "Measure deployments, recipes or servers, and compare them",
            {{"TARGET", "", "A deployment's name, a recipe, or a server's URL", Parameter::Count::kMany},
             own_name,
             {"--sweep", "KEY=A,B", "Launch each recipe with each of these values, as -o sets them; repeatable"}},
            bench};
  for (const std::vector<Parameter>& more :
       {measure_parameters(), result_parameters(), {detach_flag()}, recipe_parameters()})
    std::ranges::copy_if(more, std::back_inserter(verb.parameters),
                         [](const Parameter& it) { return it.names != "RECIPE" && it.names != "--name"; });
  verb.takes_command = true;
  verb.footer =
      "What follows -- goes to the tool. A recipe is launched for the benchmark, and removed after it. Ctrl-C "
      "detaches.";
  Verb again{"repeat",
             "Measure the same variants again, from their stored recipes, mods and tuned files",
             {{"NAME", "", "The benchmark or the tuning", Parameter::Count::kRequired}, own_name, detach_flag()},
             repeat};
  std::ranges::copy(result_parameters(), std::back_inserter(again.parameters));
  verb.verbs = {compare_verb(), again};
  std::ranges::copy(experiment_verbs(), std::back_inserter(verb.verbs));
  return verb;
}

}  // namespace sparkd::cli
