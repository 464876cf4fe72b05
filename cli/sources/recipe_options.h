#pragma once

#include "cli/parser/options.h"
#include "cli/sources/bundle.h"
#include "core/engine/launch_builder.h"
#include "core/recipe/sandbox.h"

// The options of the verbs that take a recipe, and how they become a bundle. Main thread only.
namespace sparkd::cli {

inline constexpr Options::Range kRankCounts{1, core::kMaxRanks};
inline constexpr Options::Range kPorts{1, core::kMaxPort};

// The options that say what is to run.
struct RecipeOptions : Options {
  Text recipe =
      text("RECIPE", "", "A recipe of spark-vllm-docker or sparkrun: a path, a name, @REGISTRY/NAME or a URL");
  OptionalText name =
      option("--name", "NAME", "The deployment's name (default: the recipe file's stem, or the model's)");
  Number tp = number("--tp", "N", kRankCounts, "Tensor parallelism; each rank takes a node");
  Number pp = number("--pp", "N", kRankCounts, "Pipeline parallelism");
  Number dp = number("--dp", "N", kRankCounts, "Data parallelism");
  Flag solo = flag("--solo", "One node, whatever the recipe's defaults say");
  List nodes = comma_list("--node", "NAME", "Use this node; give one for each rank, in rank order");
  Number node_count = nodes_option(nodes, kRankCounts, "How many nodes to use, or which: N, or NAME,NAME");
  Number port = number("--port", "PORT", kPorts, "The engine's port");
  List overrides = repeatable("--option,-o", "KEY=VALUE",
                              "Override a default, `model`, a key of `executor_config` or sparkd.KEY; repeatable");
  List env = repeatable("--env,-e", "NAME=VALUE", "Set a variable on every rank; repeatable");
  List mods = repeatable("--apply-mod", "PATH", "Apply a mod, a folder or a zip, after the recipe's own; repeatable");
  List volumes = repeatable("--volume,-v", "SRC:DST[:ro]", "Mount a path of each node; repeatable");
  OptionalText image = option("--image", "IMAGE", "Use this image in place of the recipe's");
  const std::optional<v1::Executor>& executor =
      parsed("--executor", "docker|local", core::parse_executor, "Run in containers, or directly on the nodes");
  OptionalText launch_script =
      option("--launch-script", "FILE", "Run this bash script in place of the recipe's command");
  Flag ray = flag("--ray", "Run vLLM on Ray");
  Flag no_ray = flag("--no-ray", "Run vLLM in its own multi-node mode");
  Number master_port =
      number("--master-port", "PORT", kPorts, "Where the ranks meet (default: the first free from 29501)");
  Flag offline = flag("--offline", "Use only what the nodes have, and keep the engine from the Hub too");
  Flag no_fetch = flag("--no-fetch", "Leave the models to the engine: neither check, copy nor download them");
  Flag no_cache_dirs = flag("--no-cache-dirs", "Keep no compile caches between runs");
  Flag no_tuned = flag("--no-tuned", "Leave out the files from `sparkd tuned add`");
  Flag trust = flag("--trust", "Run a recipe or mod from a URL or an untrusted registry without asking");

  std::vector<RecipeFile> chain;  // What `recipe` stands for, if a file of several deployments has it.
};

// The options of `run` and `plan`, and of each deployment in a cluster file.
struct DeployOptions : RecipeOptions {
  DeployOptions() {
    parameter_of(&recipe).help =
        "A recipe (a path, a name, @REGISTRY/NAME or a URL), a model (ORG/MODEL[:QUANT] or its folder), a `docker run` "
        "line or script, or a Compose file (FILE or FILE#SERVICE)";
  }

  Text consent =
      text("--consent", "CODE", "Like --trust, but only for the recipe and mods that this code was shown for");
  OptionalText replicas = option("--replicas", "N", "Run so many copies, among which the gateway balances");
  Flag on_demand =
      flag("--on-demand", "Let a request to the gateway start it, and another model's evict it while it is idle");
  Number idle_timeout_s = duration("--idle-timeout", "Stop it after so long without a request, such as 30m");
  OptionalText expose =
      option("--expose", "cluster|lan|gateway", "Who reaches the engine's own port (default: the cluster's machines)");
  Flag pull = pull_flag();
  Flag build = flag("--build", "If no node has the image that the recipe's `build_args` ask for, build it first");
  Flag prepare_only = flag("--prepare-only", "Try the image and the mods on the nodes, and leave what serves alone");
  Flag rollback_on_failure =
      flag("--rollback-on-failure", "If the new engine fails to start, return to the revision that served");
  Flag force = flag("--force", "Start it even if sparkd's checks say that it will fail");
  Flag detach = detach_flag();
  Flag json = json_flag();
};

// Applies the options to `recipe`. `words` are further flags for its engine, or the whole command if `recipe` is empty.
// `sweep` holds settings in the form of -o, which beat those of -o itself.
Result<BundleSpec> bundle_spec(const RecipeOptions& options, const std::string& recipe, const core::Strings& words = {},
                               const core::Strings& sweep = {});

Failure no_recipe_given();

// Adds the options that only a deployment has.
void add_serving_options(const DeployOptions& options, v1::RunOptions& run);

Result<LoadedBundle> load_deployment(const DeployOptions& options, ModFiles files,
                                     std::optional<uint32_t> assumed_nodes = {});

// Loads the recipe, or else just --image or --executor, for a verb that runs its own command in place of the engine.
// Asks about untrusted sources, and prints the warnings. A job has its number of nodes whatever its recipe says.
Result<LoadedBundle> load_for_command(const RecipeOptions& options, bool is_job = true);

}  // namespace sparkd::cli
