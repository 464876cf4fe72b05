#include "cli/sources/run_request.h"

#include <array>

#include "cli/sources/mods.h"
#include "core/names.h"
#include "core/plan/resolve.h"
#include "core/recipe/recipe.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/yaml.h"

namespace sparkd::cli {
namespace {

// Flags that stand for `-o KEY=N`, and beat it.
struct Shorthand {
  const char* flag;
  const char* key;
  uint32_t highest;
};
constexpr std::array<Shorthand, 3> kShorthands{{{"--tp", "tensor_parallel", core::kMostRanks},
                                                {"--pp", "pipeline_parallel", core::kMostRanks},
                                                {"--port", "port", 65535}}};

Result<Path> find_recipe(const std::string& given) {
  for (const char* folder : {"", "recipes"}) {
    for (const char* ending : {"", ".yaml", ".yml"}) {
      const Path path = Path(folder) / (given + ending);
      if (platform::exists(path) && !platform::is_folder(path)) return path;
    }
  }
  return bad_input("there is no such recipe", "give the path of a recipe's YAML file", given);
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
  for (const std::string& text : arguments.all("--env")) {
    const auto [name, value] = TRY(key_and_value(text, "-e"));
    TRY(add_variable(options, name, value, "-e"));
  }
  return {};
}

Result<v1::RunOptions> read_options(const Arguments& arguments) {
  v1::RunOptions options;
  TRY(read_settings(arguments, options));
  for (const std::string& word : arguments.rest) options.add_args(word);
  for (const std::string& node : arguments.all("--node")) {
    for (const std::string& name : core::split(node, ',')) options.add_nodes(core::printable(name));
  }
  for (const std::string& volume : arguments.all("--volume")) {
    std::error_code ignored;
    const size_t colon = std::min(volume.find(':'), volume.size());
    const bool relative = !volume.starts_with('/') && !volume.starts_with('~') && colon > 0;
    options.add_volumes(relative
                            ? std::filesystem::absolute(volume.substr(0, colon), ignored).lexically_normal().native() +
                                  volume.substr(colon)
                            : volume);
  }
  if (arguments.has("--executor"))
    options.set_executor(TRY(at("--executor", core::parse_executor(arguments.text("--executor")))));
  options.set_image(arguments.text("--image"));
  options.set_master_port(TRY(arguments.number("--master-port", 1, 65535)).value_or(0));
  options.set_no_ray(arguments.has("--no-ray"));
  return options;
}

}  // namespace

std::vector<Parameter> run_parameters() {
  return {{"RECIPE", "", "A recipe of spark-vllm-docker or sparkrun", Parameter::Count::kRequired},
          {"--name", "NAME", "The deployment's name (default: the recipe file's stem)"},
          {"--tp", "N", "Tensor parallelism; each rank takes a node"},
          {"--pp", "N", "Pipeline parallelism"},
          {"--port", "PORT", "The engine's port"},
          {"--option,-o", "KEY=VALUE", "Override one of the recipe's defaults; repeatable"},
          {"--env,-e", "NAME=VALUE", "Set a variable on every rank; repeatable"},
          {"--apply-mod", "PATH", "Apply a mod, a folder or a zip, after the recipe's own; repeatable"},
          {"--volume,-v", "SRC:DST[:ro]", "Mount a path of each node; repeatable"},
          {"--image", "IMAGE", "Use this image in place of the recipe's"},
          {"--executor", "docker|local", "Run in containers, or directly on the nodes"},
          {"--node", "NAME", "Use this node; give one for each rank, in rank order"},
          {"--master-port", "PORT", "Where the ranks meet (default: the first free from 29501)"},
          {"--no-ray", "", "Use vLLM's own multi-node mode where the recipe asks for Ray"},
          json_flag()};
}

Result<Gathered> gather(const Arguments& arguments, bool with_mod_files) {
  Gathered gathered;
  v1::Bundle& bundle = *gathered.request.mutable_bundle();
  *bundle.mutable_options() = TRY(read_options(arguments));
  const Path file = TRY(find_recipe(arguments.text("RECIPE")));
  Result<std::string> text = platform::read_file(file, core::kLargestYaml);
  if (!text) return bad_input(text.error().cause, text.error().remedy, file);
  bundle.set_source(file);
  bundle.set_recipe(*text);
  const core::Recipe recipe = TRY(core::parse_recipe(*text, file));
  gathered.request.set_name(arguments.text("--name", core::name_from(file.stem().native())));
  TRY(core::check_name(gathered.request.name(), "deployment"));

  for (const std::string& entry : recipe.mods) {
    bundle.add_mods()->set_name(mod_name(entry));
    if (with_mod_files) gathered.archives.push_back(TRY(pack_mod(TRY(find_mod(entry, file)))));
  }
  for (const std::string& path : arguments.all("--apply-mod")) {
    bundle.add_mods()->set_name(mod_name(path));
    if (with_mod_files) gathered.archives.push_back(TRY(pack_mod(path)));
  }
  return gathered;
}

}  // namespace sparkd::cli
