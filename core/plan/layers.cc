#include "core/plan/layers.h"

#include "core/engine/registry.h"
#include "core/recipe/condition.h"
#include "core/shell/repair.h"
#include "core/shell/wrapper.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

using Origin = Settings::Origin;

Facts node_facts(const v1::Inventory& node) {
  const auto when = [](bool holds, std::string_view words) {
    std::vector<Value> values;
    for (const std::string& word : holds ? words_of(words) : Strings()) values.push_back(text_value(word));
    return values;
  };
  const bool spark = is_spark(node);
  return {{"platform", when(spark, "dgx-spark")},
          {"vendor", when(node.gpus() > 0, "nvidia")},
          {"accelerator", when(node.gpus() > 0, replace_all(lower(node.gpu_model()), "nvidia", ""))},
          {"arch", when(spark, "sm_121")},
          {"capability", when(node.gpus() > 0, spark ? "cuda unified-memory" : "cuda")},
          {"memory_gb", when(spark, node.memory_bytes() > 0 ? std::to_string(node.memory_bytes() / kGiB) : "121")},
          {"gpus_per_node", when(true, std::to_string(node.gpus()))}};
}

Facts facts_of(const Recipe& recipe, const v1::RunOptions& options, const Settings& settings, const Engine& engine,
               const v1::Inventory& node) {
  Facts facts = node_facts(node);
  const bool solo = options.solo() || recipe.max_nodes == 1;
  int64_t nodes = 1;
  for (const std::string& name : words_of("tensor pipeline data expert context")) {
    const Value* value = settings.peek(name + "_parallel");
    const int64_t degree =
        value != nullptr && !solo ? std::clamp<int64_t>(to_integer(value->text).value_or(1), 1, kMaxRanks) : 1;
    facts[name.substr(0, 1) + "p"] = {text_value(std::to_string(degree))};
    if (name != "expert" && name != "context") nodes *= degree;
  }
  facts["nodes"] = {text_value(std::to_string(std::max<int64_t>(nodes, recipe.min_nodes)))};
  facts["runtime"] = {text_value(engine.traits.runtimes.front()), text_value(engine.traits.display_name)};
  facts["runtime_family"] = {
      text_value(engine.traits.id == vllm_ray().traits.id ? "vllm" : engine.traits.display_name)};
  return facts;
}

Result<const Engine*> likely_engine(const Recipe& recipe, const v1::RunOptions& options, Settings settings) {
  const std::string text = options.script().empty() ? repair_continuations(recipe.command.text) : options.script();
  const Unwrapped command =
      unwrap_shells(with_program(text, program_hints(recipe, options, settings)), starts_an_engine);
  return TRY(choose_engine({recipe, options, settings, scan_shell(command.text).value_or(Script())})).engine;
}

// A `model_revision` belongs to the recipe's model, so it goes when the user names another.
void unpin_other_model(const Recipe& recipe, Settings& settings, Strings& warnings) {
  if (!settings.from_user("model") || settings.from_user("model_revision") || recipe.model_revision.is_null() ||
      settings.peek("model")->text == recipe.model.text)
    return;
  warnings.push_back(fmt::format("{}: `model_revision` is of {}, so it is not used for {}",
                                 recipe.model_revision.place(), recipe.model.text, settings.peek("model")->text));
  settings.set("model_revision", contains(recipe.command.text, "{model_revision}") ? text_value("main") : Value(),
               Origin::kRecipe);
}

}  // namespace

ProgramHints program_hints(const Recipe& recipe, const v1::RunOptions& options, const Settings& settings) {
  const Value* model = settings.peek("model");
  return {options.image().empty() ? recipe.sandbox.image() : options.image(),
          recipe.runtime.is_null() ? "" : recipe.runtime.text, model != nullptr ? model->text : ""};
}

Result<MergedValues> apply_layers(const Recipe& recipe, const v1::RunOptions& options, const v1::Inventory& node,
                                  Strings& warnings) {
  MergedValues result{.env = recipe.env, .image = recipe.sandbox.image()};
  Settings& settings = result.settings;
  settings.set("model", recipe.model, Origin::kRecipe);
  settings.set("model_revision", recipe.model_revision, Origin::kRecipe);
  for (const auto& [key, value] : recipe.defaults) {
    if (!value.is_null()) settings.set(key, value, Origin::kRecipe);
  }
  const Options& known = TRY(likely_engine(recipe, options, settings))->traits.options;
  for (const v1::Setting& option : options.overrides()) {
    if (contains(option.key(), ".") || option.key() == "container" || is_section_option(recipe, option.key())) continue;
    const std::string key = replace_all(option.key(), "-", "_");
    const bool own_key = settings.peek(option.key()) != nullptr || settings.peek(key) != nullptr ||
                         contains(recipe.command.text, "{" + key + "}");
    settings.set_option(own_key ? option.key() : known.canonical_key(key), option.value());
  }
  unpin_other_model(recipe, settings, warnings);

  const Engine& engine = *TRY(likely_engine(recipe, options, settings));
  engine.add_built_in_settings(settings, node);
  const Facts facts = facts_of(recipe, options, settings, engine, node);
  std::vector<const Override*> matches;
  for (const Override& entry : recipe.overrides) {
    if (holds(entry.when, facts, settings, warnings)) matches.push_back(&entry);
  }
  settings.tested = std::exchange(settings.used, {});
  for (const Override* entry : matches) {
    for (const auto& [key, value] : entry->defaults) settings.set(key, value, Origin::kRecipe);
    for (const auto& [name, value] : entry->env) result.env[name] = value;
    if (!entry->image.empty()) result.image = entry->image;
  }
  for (const v1::Setting& option : options.overrides()) {
    if (contains(option.key(), ".") && !is_section_option(recipe, option.key()))
      TRY(settings.set_field(option.key(), option.value()));
    if (option.key() == "container") result.image = option.value();
  }
  if (recipe.gateway_only && !settings.from_user("host")) settings.set("host", text_value("127.0.0.1"), Origin::kUser);
  if (!options.image().empty()) result.image = options.image();
  if (const Value* model = settings.peek("model")) {
    settings.set("resolved_model_path", recipe.model_folder.empty() ? *model : text_value(recipe.model_folder),
                 Origin::kBuiltIn);
  }
  return result;
}

std::map<std::string, std::string> warn_of_unused(const LaunchBuilder& builder) {
  std::map<std::string, std::string> overrides;
  constexpr size_t kMaxSuggestions = 100;  // Finding a suggestion takes a while.
  const Settings& settings = builder.settings;
  const Options& options = builder.engine.traits.options;
  Strings known(settings.used.begin(), settings.used.end());
  known.insert(known.end(), options.keys().begin(), options.keys().end());
  for (const auto& [key, entry] : settings.entries()) {
    if (entry.origin == Origin::kBuiltIn || settings.used.contains(key) || settings.tested.contains(key)) continue;
    const Option* option = options.find(key);
    const std::optional<Word> written = option != nullptr ? builder.command.value(option->flag) : std::nullopt;
    if (written ? written->value == entry.value.text : key.ends_with("_parallel") && entry.value.text == "1") continue;
    std::string why = builder.generated
                          ? fmt::format("{} has no such setting that sparkd knows", builder.engine.traits.display_name)
                          : fmt::format("the command has no {{{}}}", key);
    if (written) why += fmt::format(", and says {} {}", option->flag.front(), written->value);
    if (option == nullptr && builder.warnings.size() < kMaxSuggestions) {
      const std::string meant = did_you_mean(key, known);
      why += meant.empty() && entry.origin == Origin::kUser ? "; put engine flags after `--`" : meant;
    }
    builder.warnings.push_back(fmt::format("{}: `{}` has no effect: {}", entry.value.place(), key, why));
    if (entry.origin == Origin::kUser) overrides[key] = why;
  }
  return overrides;
}

}  // namespace sparkd::core
