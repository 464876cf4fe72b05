#include "cli/progress/experiments.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/recipes.h"
#include "cli/sources/remote.h"
#include "cli/sources/trust.h"
#include "cli/verbs/bench_options.h"
#include "cli/verbs/verbs.h"
#include "core/experiments/experiment.h"
#include "core/experiments/sweep.h"
#include "core/model/phase.h"
#include "core/recipe/include.h"
#include "core/recipe/yaml.h"
#include "core/text/url.h"

namespace sparkd::cli {
namespace {

struct BenchOptions : Options {
  BenchOptions() {
    omit({&launch.recipe, &launch.name});
    advise_on_prompt_size(parameter_of(&launch.pp));
  }

  List targets = positionals("TARGET", "A deployment's name, a recipe, or a server's URL");
  Text name = text("--name", "NAME", "The benchmark's name (default: bench-N)");
  List sweep =
      repeatable("--sweep", "KEY=A,B", "Launch each recipe with each of these values, as -o sets them; repeatable");
  MeasureOptions measure = include<MeasureOptions>();
  ResultOptions format = include<ResultOptions>();
  Flag detach = detach_flag();
  RecipeOptions launch = include<RecipeOptions>();
};

struct RepeatOptions : Options {
  Text source = required("NAME", "The benchmark or the tuning");
  Text name = text("--name", "NAME", "The benchmark's name (default: bench-N)");
  Flag detach = detach_flag();
  ResultOptions format = include<ResultOptions>();
};

// The first given flag that only makes sense for launching a recipe, or nothing. The exceptions apply to the tool's job
// too.
std::string launch_flag(const BenchOptions& options) {
  const RecipeOptions& it = options.launch;
  if (it.node_count) return "--nodes";
  const std::string flag =
      it.first_given_except({&it.env, &it.volumes, &it.nodes, &it.node_count, &it.executor, &it.trust});
  return flag.empty() && !options.sweep.empty() ? "--sweep" : flag;
}

// Any URL is a server's, unless its path is that of a recipe.
bool is_server_url(const std::string& target) {
  const std::string path = core::parse_url(target).value_or(core::Url()).path;
  return is_url(core::lower(target)) && !path.ends_with(".yaml") && !path.ends_with(".yml") && !path.ends_with("/raw");
}

// Accepts a server's root, its /v1, or one of the endpoints below that.
Result<std::string> base_url_of(const std::string& target) {
  const Result<core::Url> url = core::parse_base_url(target);
  if (!url)
    return bad_input("a server's URL has no user, query or blank",
                     "write it like http://HOST:8000/v1; for a key, pass -e OPENAI_API_KEY=KEY");
  for (const std::string_view ending : {"/v1", "/v1/chat/completions", "/v1/completions", "/v1/models"}) {
    if (url->path.ends_with(ending)) return url->origin + url->path.substr(0, url->path.size() - ending.size()) + "/v1";
  }
  return url->origin + url->path + "/v1";
}

Result<> check_known(const std::string& target, const v1::ClusterStatus& status) {
  const std::optional<std::string> recipe_hint = unknown_recipe_hint(target);
  if (!recipe_hint) return {};
  core::Strings names;
  for (const v1::WorkloadStatus& it : status.workloads()) names.push_back(it.name());
  const std::string meant = core::did_you_mean(target, names);
  return bad_input("there is no such deployment or recipe" + (meant.empty() ? *recipe_hint : meant),
                   core::to_integer(target) ? "separate a flag's values with commas"
                   : core::contains(target, ":")
                       ? "start a server's address with http://"
                       : "`sparkd status` and `sparkd recipe list` show them, and `sparkd bench list` the results",
                   target);
}

// Builds the experiment, with one or more variants for each target.
class BenchmarkBuilder {
 public:
  BenchmarkBuilder(const BenchOptions& options, PointPlanner points) : options_(options), points_(std::move(points)) {}

  Result<> add(const std::string& target) {
    const std::string flag = launch_flag(options_);
    if (is_server_url(target)) {
      if (!flag.empty())
        return bad_input(flag + " is for a recipe, and this is a server",
                         "leave it out; --tool-image names the tool's image", target);
      const std::string url = TRY(base_url_of(target));
      v1::Variant& variant = *TRY(add_served(url));
      variant.set_url(url);
      return points_.add_points(nullptr, variant);
    }
    // If there is no cluster yet, the target can only be a recipe.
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
    if (deployment->reason_code() == v1::WorkloadStatus::OPTIMIZING)
      return fail(fmt::format("{} is {}", target, deployment->reason()), "measure it once it is back");
    return fail(fmt::format("{} is {}", target, core::name_of(deployment->phase())),
                fmt::format("run `sparkd start {}`, or give the path of its recipe", target));
  }

  Result<> submit() {
    experiment_.set_name(options_.name);
    experiment_.set_stops_at_knee(options_.measure.knee);
    experiment_.set_subject(subject_);
    TRY(core::accept_experiment(experiment_));
    const Client client = TRY(find_controller(LocalCluster::kCreate));
    TRY(client.put_blobs(blobs_));
    TRY(points_.upload(client));
    const v1::ExperimentStatus status = TRY(client.call(&Api::SubmitExperiment, experiment_));
    if (!options_.detach)
      note(fmt::format("The benchmark is {}: {}, {}.", status.name(),
                       core::count_of(experiment_.variants_size(), "variant"),
                       core::count_of(status.total(), "point")));
    return follow_experiment(client, status.name(), options_.format, options_.detach);
  }

 private:
  v1::Variant& add_variant(const std::string& label) {
    v1::Variant& variant = *experiment_.add_variants();
    variant.set_label(label);
    variant.mutable_tool_options()->set_image(options_.measure.tool_image);
    return variant;
  }

  void mention(const std::string& target) { subject_ += (subject_.empty() ? "" : ", ") + target; }

  Result<v1::Variant*> add_served(const std::string& label) {
    v1::Variant& variant = add_variant(label);
    variant.mutable_tool_options()->MergeFrom(TRY(bundle_spec(options_.launch, label)).options);
    mention(label);
    return &variant;
  }

  Result<> add_deployment(const std::string& name) {
    const std::string text = TRY(TRY(find_controller()).history(name)).benchmark();
    const core::Value block = text.empty() ? core::Value() : TRY(core::parse_yaml(text, "the `benchmark` of " + name));
    v1::Variant& variant = *TRY(add_served(name));
    variant.set_deployment(name);
    return points_.add_points(&block, variant);
  }

  Result<> add_recipe(const std::string& reference) {
    const std::vector<core::Strings> combinations = TRY(core::combine_sweeps(options_.sweep));
    for (const core::Strings& settings : combinations) {
      LoadedBundle loaded =
          TRY(load_bundle(TRY(bundle_spec(options_.launch, reference, {}, settings)), ModFiles::kPack));
      if (&settings == &combinations.front()) {
        TRY(confirm_untrusted(loaded, options_.launch.trust));
        mention(loaded.request.name());
      }
      TRY(check_effect(loaded.resolved, settings));
      for (const core::Strings* warnings : {&loaded.warnings, &loaded.resolved.warnings}) {
        for (const std::string& warning : *warnings) {
          if (!core::has(warned_, warning)) warn(warned_.emplace_back(warning));
        }
      }
      blobs_.merge(loaded.blobs);
      v1::Variant& variant =
          add_variant(std::string(core::trim(loaded.request.name() + " " + core::join(settings, " "))));
      *variant.mutable_bundle() = loaded.request.bundle();
      const core::Value recipe = TRY(core::merge_documents(variant.bundle()));
      TRY(points_.add_points(recipe.find("benchmark"), variant));
    }
    return {};
  }

  // Refuses a sweep over a key that changes nothing, which would otherwise take hours to find out.
  Result<> check_effect(const core::Resolved& resolved, const core::Strings& settings) const {
    const RecipeOptions& launch = options_.launch;
    std::map<std::string, std::string> beaten;  // The given flag that decides over each key.
    if (launch.tp) beaten["tensor_parallel"] = "--tp";
    if (launch.pp) beaten["pipeline_parallel"] = "--pp";
    if (launch.dp) beaten["data_parallel"] = "--dp";
    if (launch.port) beaten["port"] = "--port";
    if (launch.image) beaten["container"] = "--image";
    for (const std::string& setting : settings) {
      const std::string key = core::replace_all(setting.substr(0, setting.find('=')), "-", "_");
      if (beaten.contains(key))
        return bad_input(fmt::format("{} would decide over `{}`", beaten.at(key), key), "leave one out", "--sweep");
      if (const auto unused = resolved.unused_overrides.find(key); unused != resolved.unused_overrides.end())
        return bad_input(fmt::format("`{}` has no effect: {}", key,
                                     core::replace_all(unused->second, "; put engine flags after `--`", "")),
                         fmt::format("write {{{}}} in the recipe's command, or sweep env.NAME for a variable", key),
                         "--sweep");
    }
    return {};
  }

  const BenchOptions& options_;
  PointPlanner points_;
  v1::Experiment experiment_;
  std::string subject_;
  std::map<std::string, std::string> blobs_;
  core::Strings warned_;
};

Result<> bench(const BenchOptions& options) {
  if (options.targets.empty())
    return bad_input("there is nothing to measure",
                     "name a deployment, a recipe or a server's URL; see `sparkd bench --help`");
  BenchmarkBuilder builder(options, TRY(PointPlanner::read(options.measure, options.format, options.rest)));
  for (const std::string& target : options.targets) TRY(builder.add(target));
  return builder.submit();
}

Result<> repeat(const RepeatOptions& options) {
  const Client client = TRY(find_controller(LocalCluster::kResume));
  const v1::Experiment source = TRY(client.experiment(options.source));
  if (source.variants().empty())
    return bad_input(source.name() + " has no benchmark to repeat", "run `sparkd bench RECIPE`");
  v1::Experiment experiment;
  experiment.set_name(options.name);
  experiment.set_subject(source.subject());
  experiment.set_stops_at_knee(source.stops_at_knee());
  for (const core::ComparedVariant& compared : compared_variants(source)) {
    v1::Variant& variant = *experiment.add_variants();
    variant.set_source(compared.reference);
    for (const v1::Point& point : compared.variant.points()) *variant.add_points()->mutable_order() = point.order();
  }
  const std::string name = TRY(client.call(&Api::SubmitExperiment, experiment)).name();
  if (!options.detach) note("The benchmark is " + name);
  return follow_experiment(client, name, options.format, options.detach);
}

}  // namespace

Verb bench_verb() {
  Verb verb{"bench", "Measure deployments, recipes or servers, and compare them", bench,
            "What follows -- goes to the tool. A recipe is launched for the benchmark, and removed after it. Ctrl-C "
            "detaches.",
            Rest::kCommand};
  verb.verbs = {compare_verb(),
                {"repeat", "Measure the same variants again, from their stored recipes, mods and tuned files", repeat}};
  std::ranges::copy(experiment_verbs(), std::back_inserter(verb.verbs));
  return verb;
}

}  // namespace sparkd::cli
