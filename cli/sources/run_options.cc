#include "cli/sources/run_options.h"

#include <array>

#include "cli/user_files.h"
#include "core/engine/launch_builder.h"
#include "core/recipe/encoding.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"
#include "core/shell/repair.h"
#include "platform/files.h"

namespace sparkd::cli {
namespace {

// Flags that stand for `-o KEY=N`, and beat it.
struct Shorthand {
  const char* flag;
  const char* key;
  uint32_t highest;
};
constexpr std::array<Shorthand, 4> kShorthands{{{"--tp", "tensor_parallel", core::kMostRanks},
                                                {"--pp", "pipeline_parallel", core::kMostRanks},
                                                {"--dp", "data_parallel", core::kMostRanks},
                                                {"--port", "port", core::kHighestPort}}};

Result<std::pair<std::string, std::string>> key_and_value(const std::string& text, const char* flag) {
  const size_t equals = text.find('=');
  if (equals == std::string::npos || equals == 0)
    return bad_input(fmt::format("`{}` has no name or no value", text), "write it as NAME=VALUE", flag);
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

Result<> add_variable(v1::RunOptions& options, const std::string& name, const std::string& value, const char* flag) {
  if (!core::is_variable_name(name)) {
    return bad_input(fmt::format("`{}` cannot be the name of a variable", name), "use letters, digits and underscores",
                     flag);
  }
  v1::Variable& variable = *options.add_env();
  variable.set_name(name);
  variable.set_value(value);
  return {};
}

Result<> read_settings(const Arguments& arguments, v1::RunOptions& options) {
  const auto add_override = [&](std::string_view key, std::string_view value) {
    v1::Setting& setting = *options.add_overrides();
    setting.set_key(std::string(core::trim(key)));
    setting.set_value(std::string(core::trim(value)));
  };
  for (const std::string& text : arguments.all("--option")) {
    const auto [key, value] = TRY(key_and_value(text, "-o"));
    if (key.starts_with("env.")) {
      TRY(add_variable(options, key.substr(key.find('.') + 1), value, "-o"));
    } else {
      add_override(key, value);
    }
  }
  for (const Shorthand& shorthand : kShorthands) {
    if (const auto number = TRY(arguments.number(shorthand.flag, 1, shorthand.highest)))
      add_override(shorthand.key, std::to_string(*number));
  }
  if (arguments.has("--on-demand")) add_override("sparkd.on_demand", "true");
  if (arguments.has("--replicas")) add_override("sparkd.replicas", arguments.text("--replicas"));
  if (arguments.has("--expose")) add_override("sparkd.expose", arguments.text("--expose"));
  if (arguments.has("--idle-timeout"))
    add_override("sparkd.idle_timeout_s", std::to_string(TRY(arguments.seconds("--idle-timeout"))));
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (arguments.has("--offline")) TRY(add_variable(options, name, "1", "--offline"));
  }
  for (const std::string& text : arguments.all("--env")) {
    const auto [name, value] = TRY(key_and_value(text, "-e"));
    TRY(add_variable(options, name, value, "-e"));
  }
  return {};
}

// With no recipe, the words after `--` are the command.
Result<> read_command(const Arguments& arguments, v1::RunOptions& options) {
  if (arguments.has("--launch-script")) {
    const std::string file = arguments.text("--launch-script");
    const std::string bytes = TRY(read_input(file, core::kLongestCommand));
    options.set_script(core::repair_continuations(TRY(core::decode_text(bytes, file))));
  }
  core::Strings words = arguments.rest;
  if (!arguments.text("RECIPE").empty() || !options.script().empty()) {
    options.mutable_args()->Assign(words.begin(), words.end());
    return {};
  }
  if (words.empty())
    return bad_input("no recipe was given",
                     "write `sparkd run RECIPE`, or `sparkd run --image IMAGE -- vllm serve MODEL`");
  for (std::string& word : words) word = core::shell_quote(word);
  options.set_script(core::join(words, " "));
  return {};
}

}  // namespace

Result<v1::RunOptions> read_options(const Arguments& arguments) {
  v1::RunOptions options;
  TRY(read_settings(arguments, options));
  TRY(read_command(arguments, options));
  for (const std::string& name : arguments.list("--node")) options.add_nodes(name);
  for (const std::string& volume : arguments.all("--volume")) {
    std::error_code ignored;
    const size_t colon = std::min(volume.find(':'), volume.size());
    // As for Docker, a bare name is a volume's.
    const bool relative =
        !volume.starts_with('/') && !volume.starts_with('~') && (volume.starts_with('.') || volume.find('/') < colon);
    options.add_volumes(relative
                            ? std::filesystem::absolute(volume.substr(0, colon), ignored).lexically_normal().native() +
                                  volume.substr(colon)
                            : volume);
  }
  if (arguments.has("--executor"))
    options.set_executor(TRY(at("--executor", core::parse_executor(arguments.text("--executor")))));
  if (arguments.has("--ray") && arguments.has("--no-ray"))
    return bad_input("--ray and --no-ray contradict each other", "leave one out");
  if (arguments.has("--ray") || arguments.has("--no-ray")) options.set_ray(arguments.has("--ray"));
  options.set_image(arguments.text("--image"));
  options.set_master_port(TRY(arguments.number("--master-port", 1, core::kHighestPort)).value_or(0));
  options.set_offline(arguments.has("--offline"));
  options.set_no_fetch(arguments.has("--no-fetch"));
  options.set_solo(arguments.has("--solo"));
  options.set_no_caches(arguments.has("--no-cache-dirs"));
  options.set_no_tuned(arguments.has("--no-tuned"));
  return options;
}

std::vector<Parameter> recipe_parameters() {
  return {
      {"RECIPE", "", "A recipe of spark-vllm-docker or sparkrun: a path, a name, @REGISTRY/NAME or a URL"},
      {"--name", "NAME", "The deployment's name (default: the recipe file's stem, or the model's)"},
      {"--tp", "N", "Tensor parallelism; each rank takes a node"},
      {"--pp", "N", "Pipeline parallelism"},
      {"--dp", "N", "Data parallelism"},
      {"--solo", "", "One node, whatever the recipe's defaults say"},
      {"--node", "NAME", "Use this node; give one for each rank, in rank order"},
      {"--port", "PORT", "The engine's port"},
      {"--option,-o", "KEY=VALUE", "Override a default, `model`, a key of `executor_config` or sparkd.KEY; repeatable"},
      {"--env,-e", "NAME=VALUE", "Set a variable on every rank; repeatable"},
      {"--apply-mod", "PATH", "Apply a mod, a folder or a zip, after the recipe's own; repeatable"},
      {"--volume,-v", "SRC:DST[:ro]", "Mount a path of each node; repeatable"},
      {"--image", "IMAGE", "Use this image in place of the recipe's"},
      {"--executor", "docker|local", "Run in containers, or directly on the nodes"},
      {"--launch-script", "FILE", "Run this bash script in place of the recipe's command"},
      {"--ray", "", "Run vLLM on Ray"},
      {"--no-ray", "", "Run vLLM in its own multi-node mode"},
      {"--master-port", "PORT", "Where the ranks meet (default: the first free from 29501)"},
      {"--offline", "", "Use only what the nodes have, and keep the engine from the Hub too"},
      {"--no-fetch", "", "Leave the models to the engine: neither check, copy nor download them"},
      {"--no-cache-dirs", "", "Keep no compile caches between runs"},
      {"--no-tuned", "", "Leave out the files from `sparkd tuned add`"},
      {"--trust", "", "Run a recipe or mod from a URL or an untrusted registry without asking"}};
}

std::vector<Parameter> run_parameters() {
  std::vector<Parameter> parameters = recipe_parameters();
  parameters.insert(
      parameters.end(),
      {{"--replicas", "N", "Run so many copies, among which the gateway balances"},
       {"--on-demand", "", "Let a request to the gateway start it, and another model's evict it while it is idle"},
       {"--idle-timeout", "TIME", "Stop it after so long without a request, such as 30m"},
       {"--expose", "cluster|lan|gateway", "Who reaches the engine's own port (default: the cluster's machines)"},
       pull_flag(),
       {"--prepare-only", "", "Try the image and the mods on the nodes, and leave what serves alone"},
       {"--rollback-on-failure", "", "If the new engine fails to start, return to the revision that served"},
       {"--force", "", "Start it even if its memory or its heads are known not to fit"},
       detach_flag(),
       json_flag()});
  return parameters;
}

}  // namespace sparkd::cli
