#include <set>

#include "cli/input/user_files.h"
#include "cli/progress/experiments.h"
#include "cli/sources/recipe_options.h"
#include "cli/sources/trust.h"
#include "cli/verbs/bench_options.h"
#include "cli/verbs/verbs.h"
#include "core/experiments/tuning_target.h"
#include "core/recipe/include.h"
#include "platform/crypto.h"

namespace sparkd::cli {
namespace {

struct TuneOptions : RecipeOptions {
  TuneOptions() {
    parameter_of(&name).help = "The tuning's name (default: tune-N)";
    advise_on_prompt_size(parameter_of(&pp));
  }

  List batch_sizes = comma_list("--batch-sizes", "N,N",
                                "Tokens per step to tune for, besides 1 (default: the tuner's, from 1 to 4096)");
  List workers = comma_list("--worker", "NAME", "Time kernels only on this node; repeatable");
  OptionalText tuner =
      option("--tuner", "FILE", "vLLM's benchmark_moe.py (default: the image's, or else that of its version)");
  Number config_timeout_s =
      duration("--config-timeout", "Skip a config that takes longer for one timing (default: 5m)");
  Flag no_check = flag("--no-check", "Do not launch the recipe first to see which file it looks for");
  Flag no_bench = flag("--no-bench", "Do not end with a benchmark of tuned against untuned");
  Flag detach = detach_flag();
  ResultOptions format = include<ResultOptions>();
  MeasureOptions measure = include<MeasureOptions>();
};

// vLLM takes the entry that is nearest to a step's size, however far that is. So the smallest must run for
// one token.
Result<> read_batch_sizes(const TuneOptions& options, v1::Tuning& tuning) {
  constexpr int64_t kMaxBatchSize = 1 << 20;
  constexpr uint32_t kPrefill = 1024;
  if (options.batch_sizes.empty()) return {};
  std::set<uint32_t> sizes{1};
  for (const std::string& text : options.batch_sizes) {
    const int64_t size = core::to_integer(text).value_or(0);
    if (size < 1 || size > kMaxBatchSize)
      return bad_input(fmt::format("`{}` is not a number from 1 to {}", text, kMaxBatchSize),
                       "give whole numbers, separated by commas", "--batch-sizes");
    sizes.insert(static_cast<uint32_t>(size));
  }
  if (*sizes.rbegin() < kPrefill)
    warn(fmt::format("prefill will use the config for {} tokens, and may get slower; add larger --batch-sizes",
                     *sizes.rbegin()));
  tuning.mutable_asked_batch_sizes()->Assign(sizes.begin(), sizes.end());
  return {};
}

Result<v1::Tuning> read_tuning(const TuneOptions& options, LoadedBundle& loaded) {
  v1::Tuning tuning;
  *tuning.mutable_bundle() = loaded.request.bundle();
  TRY(read_batch_sizes(options, tuning));
  tuning.set_skips_check(options.no_check);
  if (options.config_timeout_s) tuning.set_config_timeout_s(*options.config_timeout_s);
  for (const std::string& name : options.workers) tuning.add_nodes(name);
  if (!options.tuner) return tuning;
  const std::string script = TRY(read_input(*options.tuner));
  if (!core::contains(script, "benchmark_config"))
    return bad_input("this is not vLLM's tuner", "give benchmarks/kernels/benchmark_moe.py of its source",
                     *options.tuner);
  tuning.mutable_tuner()->set_digest(platform::sha256_hex(script));
  loaded.blobs[tuning.tuner().digest()] = script;
  return tuning;
}

Result<> tune(const TuneOptions& options) {
  if (options.recipe.empty()) return bad_input("no recipe was given", "write `sparkd tune RECIPE`");
  PointPlanner points = TRY(PointPlanner::read(options.measure, options.format, options.rest));
  BundleSpec spec = TRY(bundle_spec(options, options.recipe));
  spec.name.reset();  // --name is the tuning's.
  LoadedBundle loaded = TRY(load_bundle(spec, ModFiles::kPack));
  TRY(at(options.recipe, core::check_tunable(loaded.resolved.launch)));
  v1::Experiment experiment;
  experiment.set_name(options.name.value_or(""));
  experiment.set_subject(loaded.request.name());
  experiment.set_stops_at_knee(options.measure.knee);
  *experiment.mutable_tuning() = TRY(read_tuning(options, loaded));
  const core::Value recipe = TRY(core::merge_documents(loaded.request.bundle()));
  for (const std::string& label : options.no_bench ? core::Strings() : core::Strings{"untuned", "tuned"}) {
    v1::Variant& variant = *experiment.add_variants();
    variant.set_label(label);
    variant.mutable_tool_options()->set_image(options.measure.tool_image);
    TRY(points.add_points(recipe.find("benchmark"), variant));
  }
  TRY(confirm_untrusted(loaded, options.trust));
  std::ranges::for_each(loaded.warnings, warn);
  std::ranges::for_each(loaded.resolved.warnings, warn);

  const Client client = TRY(find_controller(LocalCluster::kCreate));
  TRY(client.put_blobs(loaded.blobs));
  TRY(points.upload(client));
  const v1::ExperimentStatus status = TRY(client.call(&Api::SubmitExperiment, experiment));
  if (status.total() > 0) note(fmt::format("Going on with {}, at {}.", status.name(), progress_text(status)));
  if (status.total() == 0 && !options.detach) note("The tuning is " + status.name());
  return follow_experiment(client, status.name(), options.format, options.detach);
}

}  // namespace

Verb tune_verb() {
  return {"tune",
          "Tune vLLM's fused-MoE kernels for a recipe, on every idle node",
          tune,
          "It takes hours, and outlasts Ctrl-C, crashes and reboots. What follows -- goes to the benchmark's tool.",
          Rest::kCommand,
          experiment_verbs()};
}

}  // namespace sparkd::cli
