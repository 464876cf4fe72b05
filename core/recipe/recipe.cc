#include "core/recipe/recipe.h"

#include <algorithm>

#include "core/recipe/reader.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

Result<> read_version(Reader& top, Recipe& recipe) {
  const std::string version = TRY(top.text("recipe_version")).value_or("2");
  recipe.version_one = version == "1";
  if (version != "1" && version != "2") {
    top.warn(*top.value("recipe_version"), fmt::format("unknown recipe_version `{}` is read as 2", version));
  }
  return {};
}

Result<> read_node_limits(Reader& top, Recipe& recipe) {
  const std::string mode = lower(TRY(top.text("mode")).value_or("auto"));
  if (mode != "auto" && mode != "solo" && mode != "cluster") {
    return top.wrong(*top.value("mode"), "auto, solo or cluster", "mode: auto");
  }
  recipe.min_nodes = TRY(top.count("min_nodes")).value_or(1);
  recipe.max_nodes = TRY(top.count("max_nodes"));
  if (TRY(top.flag("cluster_only")).value_or(false)) recipe.min_nodes = std::max(recipe.min_nodes, 2U);
  if (TRY(top.flag("solo_only")).value_or(false) || mode == "solo") recipe.max_nodes = 1;
  recipe.min_nodes = std::min(recipe.min_nodes, recipe.max_nodes.value_or(recipe.min_nodes));
  return {};
}

Result<> read_defaults(Reader& top, Recipe& recipe) {
  const Reader defaults = TRY(top.map("defaults"));
  for (const Value& member : defaults.members()) {
    if (member.is_scalar()) TRY(defaults.scalar(member));
    if (!member.is_null()) recipe.defaults[member.key] = member;
  }
  return {};
}

Result<> read_env(Reader& top, Recipe& recipe) {
  Reader env = TRY(top.map("env"));
  for (const Value& member : env.members()) {
    if (!is_variable_name(member.key)) {
      return bad_input(fmt::format("`{}` cannot be the name of a variable", member.key),
                       "write `NAME: value`, with letters, digits and underscores in the name", env.place(member));
    }
    if (member.is_null()) {
      env.warn(member, fmt::format("{0} has no value and is not set; write `{0}: \"\"` to set it empty", member.key));
    } else {
      recipe.env[member.key] = member.is_scalar() ? TRY(env.scalar(member)) : python_text(member);
    }
  }
  return {};
}

Result<> read_mods(Reader& top, Recipe& recipe) {
  Reader runtime_config = TRY(top.map("runtime_config"));
  const Strings nested = TRY(runtime_config.texts("mods"));
  recipe.mods = TRY(top.texts("mods"));
  if (recipe.mods.empty()) recipe.mods = nested;
  runtime_config.warn_unsupported({"build_args"});
  return runtime_config.finish();
}

}  // namespace

Result<Recipe> parse_recipe(std::string_view bytes, const std::string& source) {
  const Value root = TRY(parse_yaml(bytes, source));
  if (root.kind != Value::Kind::kMap) {
    return bad_input(root.is_null() ? "the file is empty" : "the file is not a recipe",
                     "a recipe is a YAML map with keys such as `model`, `container` and `command`", source);
  }
  Recipe recipe{source};
  Reader top(root, source, recipe.warnings);
  TRY(read_version(top, recipe));
  recipe.runtime = lower(TRY(top.text("runtime")).value_or(""));
  recipe.model = trim(TRY(top.text("model")).value_or(""));
  recipe.command = TRY(top.text("command")).value_or("");
  if (const Value* command = top.value("command")) recipe.command_line = command->line;
  TRY(read_node_limits(top, recipe));
  TRY(read_defaults(top, recipe));
  TRY(read_env(top, recipe));
  TRY(read_mods(top, recipe));
  recipe.sandbox = TRY(read_sandbox(top));
  top.ignore({"name", "description", "metadata", "benchmark", "runtime_version", "sparkrun_version",
              "min_sparkrun_version", "pull_image"});
  top.warn_unsupported({"build_args", "builder", "builder_config", "model_revision", "distribution_config", "include",
                        "overrides", "readiness", "pre_exec", "post_exec", "post_commands", "stop_after_post",
                        "containers", "runtime_cache", "mmproj", "layout", "scheduler", "cluster_config"});
  TRY(top.finish());
  return recipe;
}

}  // namespace sparkd::core
