#include "cli/sources/recipe_options.h"

#include "cli/input/user_files.h"
#include "cli/output/terminal.h"
#include "cli/sources/trust.h"
#include "core/paste/paste.h"
#include "core/recipe/encoding.h"
#include "core/recipe/template.h"
#include "core/shell/repair.h"
#include "platform/files.h"

namespace sparkd::cli {
namespace {

void add_override(v1::RunOptions& options, std::string_view key, std::string_view value) {
  v1::Setting& setting = *options.add_overrides();
  setting.set_key(std::string(core::trim(key)));
  setting.set_value(std::string(core::trim(value)));
}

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

// Later settings beat earlier ones, so a dedicated flag such as --tp beats -o.
Result<> read_settings(const RecipeOptions& given, const core::Strings& sweep, v1::RunOptions& options) {
  core::Strings overrides = given.overrides;
  overrides.insert(overrides.end(), sweep.begin(), sweep.end());
  for (const std::string& text : overrides) {
    const auto [key, value] = TRY(key_and_value(text, "-o"));
    if (key.starts_with("env.")) {
      TRY(add_variable(options, key.substr(key.find('.') + 1), value, "-o"));
    } else {
      add_override(options, key, value);
    }
  }
  for (const auto& [key, number] : {std::pair("tensor_parallel", given.tp),
                                    {"pipeline_parallel", given.pp},
                                    {"data_parallel", given.dp},
                                    {"port", given.port}}) {
    if (number) add_override(options, key, std::to_string(*number));
  }
  for (const char* name : {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}) {
    if (given.offline) TRY(add_variable(options, name, "1", "--offline"));
  }
  for (const std::string& text : given.env) {
    const auto [name, value] = TRY(key_and_value(text, "-e"));
    TRY(add_variable(options, name, value, "-e"));
  }
  return {};
}

// Returns the words as one line if they are a `docker run`, which is a recipe and no command. Otherwise returns "".
std::string docker_line_in(core::Strings words) {
  if (words.size() == 1 && core::is_docker_run(words.front())) return words.front();
  if (!core::is_docker_run(words)) return "";
  for (std::string& word : words) word = core::shell_quote(word);
  return core::join(words, " ");
}

// If there is no recipe, the words after `--` are the command.
Result<> read_command(const RecipeOptions& given, bool has_recipe, core::Strings words, v1::RunOptions& options) {
  if (given.launch_script) {
    const std::string file = *given.launch_script;
    const std::string bytes = TRY(read_input(file, core::kMaxCommandLength));
    options.set_script(core::repair_continuations(TRY(core::decode_text(bytes, file))));
  }

  if (has_recipe || !options.script().empty()) {
    options.mutable_args()->Assign(words.begin(), words.end());
    return {};
  }
  if (words.empty()) return no_recipe_given();
  for (std::string& word : words) word = core::shell_quote(word);
  options.set_script(core::join(words, " "));
  return {};
}

}  // namespace

Failure no_recipe_given() {
  return bad_input(
      "no recipe was given",
      "write `sparkd run RECIPE`, `sparkd run ORG/MODEL`, or `sparkd run --image IMAGE -- vllm serve MODEL`");
}

void add_serving_options(const DeployOptions& options, v1::RunOptions& run) {
  if (options.on_demand) add_override(run, "sparkd.on_demand", "true");
  if (options.replicas) add_override(run, "sparkd.replicas", *options.replicas);
  if (options.expose) add_override(run, "sparkd.expose", *options.expose);
  if (options.idle_timeout_s) add_override(run, "sparkd.idle_timeout_s", std::to_string(*options.idle_timeout_s));
}

Result<BundleSpec> bundle_spec(const RecipeOptions& options, const std::string& recipe, const core::Strings& words,
                               const core::Strings& sweep) {
  BundleSpec spec{recipe, options.name, {}, options.mods};
  v1::RunOptions& run = spec.options;
  TRY(read_settings(options, sweep, run));
  spec.chain = options.chain;
  if (recipe.empty() && !options.launch_script && options.executor != v1::LOCAL) spec.recipe = docker_line_in(words);
  TRY(read_command(options, !spec.recipe.empty(), spec.recipe == recipe ? words : core::Strings(), run));
  if (spec.recipe.empty() && options.launch_script && !options.image && !options.executor &&
      core::is_docker_run(run.script())) {
    spec.recipe = *options.launch_script;
    run.clear_script();
  }
  spec.node_count = options.node_count;
  run.mutable_nodes()->Assign(options.nodes.begin(), options.nodes.end());
  for (const std::string& volume : options.volumes) {
    std::error_code ignored;
    const size_t colon = std::min(volume.find(':'), volume.size());
    // A bare name is a volume's, as it is for Docker.
    const bool relative =
        !volume.starts_with('/') && !volume.starts_with('~') && (volume.starts_with('.') || volume.find('/') < colon);
    run.add_volumes(relative ? std::filesystem::absolute(volume.substr(0, colon), ignored).lexically_normal().native() +
                                   volume.substr(colon)
                             : volume);
  }
  if (options.executor) run.set_executor(*options.executor);
  if (options.ray && options.no_ray) return bad_input("--ray and --no-ray contradict each other", "leave one out");
  if (options.ray || options.no_ray) run.set_ray(options.ray);
  run.set_image(options.image.value_or(""));
  run.set_master_port(options.master_port.value_or(0));
  run.set_offline(options.offline);
  run.set_no_fetch(options.no_fetch);
  run.set_solo(options.solo);
  run.set_no_caches(options.no_cache_dirs);
  run.set_no_tuned(options.no_tuned);
  return spec;
}

Result<LoadedBundle> load_deployment(const DeployOptions& options, ModFiles files,
                                     std::optional<uint32_t> assumed_nodes) {
  BundleSpec spec = TRY(bundle_spec(options, options.recipe, options.rest));
  spec.model = {assumed_nodes, files == ModFiles::kPack, options.force};
  add_serving_options(options, spec.options);
  LoadedBundle loaded = TRY(load_bundle(spec, files));
  loaded.warnings.insert(loaded.warnings.begin(), options.warnings.begin(), options.warnings.end());
  return loaded;
}

Result<LoadedBundle> load_for_command(const RecipeOptions& options, bool is_job) {
  // A bundle with no recipe needs some command, though this one never runs.
  const core::Strings stand_in =
      options.recipe.empty() && !options.launch_script ? core::Strings{"bash"} : core::Strings();
  BundleSpec spec = TRY(bundle_spec(options, options.recipe, stand_in));
  if (is_job) spec.node_count.reset();
  LoadedBundle loaded = TRY(load_bundle(spec, ModFiles::kPack));
  TRY(confirm_untrusted(loaded, options.trust));
  std::ranges::for_each(options.warnings, warn);
  std::ranges::for_each(loaded.warnings, warn);
  return loaded;
}

}  // namespace sparkd::cli
