#include "core/recipe/recipe.h"

#include "core/recipe/include.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/sections.h"

namespace sparkd::core {
namespace {

// The release of sparkrun whose format this parser follows.
constexpr const char* kSparkrunVersion = "0.4.2";

Result<> read_version(Reader& top, Recipe& recipe) {
  const std::string version = TRY(top.text("recipe_version")).value_or("2");
  recipe.version_one = version == "1";
  if (version != "1" && version != "2") {
    top.warn(*top.value("recipe_version"), fmt::format("unknown recipe_version `{}` is read as 2", version));
  }
  if (const auto least = TRY(top.text("min_sparkrun_version"));
      least && version_numbers(*least) > version_numbers(kSparkrunVersion)) {
    top.warn(*top.value("min_sparkrun_version"),
             fmt::format("the recipe needs sparkrun {}, and sparkd knows the format of {}", *least, kSparkrunVersion));
  }
  return {};
}

// Reads `defaults` or `env`.
Result<Members> read_members(Reader& parent, const std::string& key) {
  Members members;
  const Reader map = TRY(parent.map(key));
  for (const Value& member : map.members()) {
    if (key == "env" && !is_variable_name(member.key)) {
      return bad_input(fmt::format("`{}` cannot be the name of a variable", member.key),
                       "write `NAME: value`, with letters, digits and underscores in the name", member.place());
    }
    if (member.is_scalar()) TRY(Reader::scalar(member));
    members[member.key] = member;
  }
  return members;
}

Result<Override> read_override(Reader entry, const Value& written) {
  Override result;
  if (TRY(entry.map("when")).members().empty())
    return Reader::wrong(written, "an override with a `when`", "{when: {tp: 2}, defaults: {…}}");
  result.when = *entry.value("when");
  result.defaults = TRY(read_members(entry, "defaults"));
  result.env = TRY(read_members(entry, "env"));
  result.image = TRY(entry.text("container")).value_or("");
  for (const auto& [key, value] : result.defaults) {
    if (key.ends_with("_parallel") && !key.starts_with("enable_")) {
      return bad_input(fmt::format("an override cannot set `{}`, since overrides are chosen by it", key),
                       "move it to `defaults`", value.place());
    }
  }
  if (result.defaults.empty() && result.env.empty() && result.image.empty())
    entry.warn(written, "the override has no `defaults`, `env` or `container`");
  TRY(entry.finish());
  return result;
}

Result<> read_values(Reader& top, Reader& runtime_config, Recipe& recipe) {
  recipe.defaults = TRY(read_members(top, "defaults"));
  recipe.env = TRY(read_members(top, "env"));
  for (const auto& [name, value] : recipe.env) {
    if (value.is_null())
      top.warn(value, fmt::format("{0} has no value and is not set; write `{0}: \"\"` to set it empty", name));
  }
  for (const char* key : {"dashboard", "dashboard_port"}) {
    if (const Value* value = runtime_config.value(key); value != nullptr && value->truthy())
      recipe.defaults.emplace(key, *value);
  }
  for (const Value* entry : top.items("overrides"))
    recipe.overrides.push_back(TRY(read_override(TRY(top.open(*entry)), *entry)));
  return {};
}

Result<> read_mods(Reader& top, Reader& runtime_config, Recipe& recipe) {
  for (Reader* holder : {&top, &runtime_config}) {
    const std::vector<const Value*> entries = holder->items("mods");
    if (!recipe.mods.empty()) continue;
    for (const Value* entry : entries) {
      TRY(Reader::scalar(*entry));
      recipe.mods.push_back(*entry);
    }
  }
  return {};
}

// Each key is read as a list, so that repeating it adds up. Where one value is wanted, a single one is that.
void add_executor_options(Value& root, const v1::RunOptions& options) {
  const Value* defaults = root.find("defaults");
  std::map<std::string, std::vector<Value>> given;
  for (const v1::Setting& setting : options.overrides()) {
    if (!is_executor_key(setting.key()) || (defaults != nullptr && defaults->find(setting.key()) != nullptr)) continue;
    given[setting.key()].push_back(option_value(setting.value(), "-o " + setting.key()));
  }
  for (auto& [key, values] : given) {
    Value& member = root.member("executor_config").member(key);
    member = values.back();
    if (is_executor_list(key)) member = {.kind = Value::Kind::kList, .items = values, .source = member.source};
    member.key = key;
  }
  if (!options.has_executor()) return;
  Value& executor = root.member("executor");
  executor = option_value(v1::Executor_Name(options.executor()), "--executor");
  executor.key = "executor";
}

constexpr std::string_view kOwnPrefix = "sparkd.";

void add_own_options(Value& root, const v1::RunOptions& options) {
  for (const v1::Setting& setting : options.overrides()) {
    if (!setting.key().starts_with(kOwnPrefix)) continue;
    const std::string key = setting.key().substr(kOwnPrefix.size());
    Value& member = root.member("sparkd").member(key);
    member = option_value(setting.value(), "-o " + setting.key());
    member.key = key;
  }
}

}  // namespace

bool is_section_option(const Recipe& recipe, const std::string& key) {
  return key.starts_with(kOwnPrefix) || (is_executor_key(key) && !recipe.defaults.contains(key));
}

Result<Recipe> parse_recipe(const v1::Bundle& bundle) {
  Value root = TRY(merge_documents(bundle));
  add_executor_options(root, bundle.options());
  add_own_options(root, bundle.options());
  Recipe recipe{root.place()};
  Reader top(root, recipe.warnings, &recipe.keys);
  Reader runtime_config = TRY(top.map("runtime_config"));
  TRY(read_version(top, recipe));
  recipe.runtime = TRY(top.word("runtime"));
  if (TRY(top.text("command"))) recipe.command = *top.value("command");
  TRY(read_values(top, runtime_config, recipe));
  TRY(read_models(top, runtime_config, recipe));
  TRY(read_placement(top, recipe));
  TRY(read_sandbox(top, recipe));
  TRY(read_builder(top, runtime_config, recipe));
  TRY(read_mods(top, runtime_config, recipe));
  TRY(read_hooks(top, recipe));
  TRY(read_readiness(top, recipe));
  TRY(read_supervision(top, recipe));

  // These keys only describe the recipe.
  top.ignore({"name", "description", "metadata", "benchmark", "runtime_version", "sparkrun_version", "capabilities",
              "unsupported_capabilities", "include"});
  TRY(runtime_config.finish());
  TRY(top.finish());
  return recipe;
}

}  // namespace sparkd::core
