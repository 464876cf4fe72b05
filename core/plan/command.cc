#include "core/plan/command.h"

#include "core/engine/program.h"
#include "core/engine/registry.h"
#include "core/model/names.h"
#include "core/plan/layers.h"
#include "core/plan/models.h"
#include "core/recipe/template.h"
#include "core/shell/repair.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {
namespace {

Failure unfilled(const std::string& name, const std::string& place, const Settings& settings) {
  const std::string meant = nearest(name, settings.keys());
  return bad_input(
      fmt::format("{{{}}} has no value", name),
      meant.empty() ? fmt::format("add `{0}` to `defaults` or pass -o {0}=VALUE; for literal braces, double them", name)
                    : fmt::format("did you mean {{{}}}?", meant),
      place);
}

std::string without_comments(std::string text) {
  for (const Span& span : scan_shell(text).value_or(Script()).comments)
    text.replace(span.begin, span.end - span.begin, span.end - span.begin, ' ');
  return text;
}

// A recipe quotes its own values. A name from the user is no shell text, so it is put in afterwards as a word.
bool is_odd_name(const Settings& settings, const std::string& key) {
  if (!settings.from_user(key)) return false;
  return std::ranges::any_of(words_of(settings.peek(key)->text),
                             [](const std::string& it) { return shell_quote(it) != it; });
}

bool is_odd_model(const Settings& settings) {
  return settings.from_user("model") && shell_path(settings.peek("model")->text) != settings.peek("model")->text;
}

Result<std::string> render_command(const Recipe& recipe, const ProgramHints& hints, Settings& settings) {
  const std::string text = repair_continuations(recipe.command.text);
  std::map<std::string, std::string> values = settings.texts();
  const bool odd_name = is_odd_name(settings, "served_model_name");
  if (odd_name) values["served_model_name"] = "model" + name_from(values["served_model_name"]);
  if (is_odd_model(settings)) values["model"] = shell_path(values["model"]);
  const Rendered rendered = TRY(render(text, values));
  const Script script = TRY(scan_shell(rendered.text));
  for (const Rendered::Gap& gap : rendered.gaps) {
    const auto holds_gap = [&](const Span& span) { return span.begin <= gap.offset && gap.offset < span.end; };
    if (std::ranges::none_of(script.comments, holds_gap))
      return unfilled(gap.name, line_of_command(rendered.text, gap.offset), settings);
  }
  std::string command = with_program(rendered.text, hints);
  TRY(check_statements(command, TRY(scan_shell(command))));
  settings.used.merge(TRY(render(without_comments(text), values)).used);
  if (odd_name) settings.used.erase("served_model_name");
  return command;
}

Result<std::string> generate_command(const Engine& engine, Settings& settings) {
  const std::string model = settings.text("model");
  if (model.empty())
    return bad_input("the recipe has neither a `command` nor a `model`",
                     "add `model: ORG/NAME`, or the engine's command line");
  Strings words = TRY(engine.generate(model));
  for (std::string& word : words) word = shell_path(word);
  settings.set("host", text_value("0.0.0.0"), Settings::Origin::kBuiltIn);
  settings.set("port", text_value(std::to_string(engine.traits.port)), Settings::Origin::kBuiltIn);
  return join(words, " ");
}

// A revision in the command belongs to the recipe's model, so it goes when the user names another.
void drop_written_pin(LaunchBuilder& builder) {
  const Flag flag = builder.engine.flag_for("model_revision");
  const std::optional<Word> pin = builder.command.value(flag);
  if (!pin || pin->value == "main" || builder.settings.from_user("model_revision") ||
      builder.settings.from_user("revision"))
    return;
  builder.command.remove(flag);
  builder.warnings.push_back(fmt::format("{} {} is left out, since it is of another model", flag.front(), pin->value));
}

// The model that the user named, or the folder that stands in for it, goes where the command has its own.
Result<> apply_model(LaunchBuilder& builder) {
  Settings& settings = builder.settings;
  const std::optional<Word> word = served_model_word(builder);
  const bool in_template = settings.used.contains("model");
  const std::string model = settings.text("model");
  builder.launch.set_model(model.empty() && word && word->literal ? word->value : model);
  const bool replaced = settings.from_user("model");
  if (replaced && trim(model).empty())
    return bad_input("the model's name is empty", "give ORG/NAME or a path", "-o model");
  if (replaced && model != builder.recipe.model.text) drop_written_pin(builder);
  if (!replaced && !builder.recipe.model_folder.empty() && word && word->value == model) {
    builder.command.rewrite(*word, shell_path(builder.recipe.model_folder));
    settings.set("served_model_name", text_value(model), Settings::Origin::kBuiltIn);
  } else if (replaced && word && (!in_template || is_odd_model(settings) || word->value == builder.recipe.model.text)) {
    builder.command.rewrite(*word, shell_path(model));
  } else if (replaced && !in_template) {
    return bad_input("sparkd cannot tell where the command names its model", "write {model} there", "-o model");
  }
  return {};
}

// Returns whether the key's placeholder stands only elsewhere in the script, such as in an `echo`.
bool misses_the_engine(const LaunchBuilder& builder, const std::string& key, const Option& option) {
  const std::string& text = builder.settings.peek(key)->text;
  if (!builder.command.recognised() || option.kind != Option::Kind::kValue ||
      text.find_first_of("{'\" ") != std::string::npos)
    return false;
  const Statement& words = builder.command.words();
  if (const std::optional<Word> written = builder.command.value(option.flag))
    return written->literal && !contains(written->value, text);
  return std::ranges::none_of(words, [&](const Word& it) { return !it.literal || contains(it.value, text); });
}

// A launcher has its own way to the parallelism that its recipe states, and may refuse the engine's flag for it.
bool launcher_knows(const LaunchBuilder& builder, const std::string& key, const std::string& text) {
  const auto stated = builder.recipe.defaults.find(key);
  return !builder.generated && !builder.command.recognised() && !builder.command.has(builder.engine.flag_for(key)) &&
         (!builder.settings.from_user(key) || (stated != builder.recipe.defaults.end() && stated->second.text == text));
}

// An override reaches the engine even where the command has no placeholder for it. So do the few defaults that decide
// where and how the engine runs, unless the command has decided.
Result<> apply_settings(LaunchBuilder& builder) {
  const EngineTraits& traits = builder.engine.traits;
  const auto has_flag = [&](const std::string& key) { return builder.command.has(builder.engine.flag_for(key)); };
  const Strings degrees{"tensor_parallel", "pipeline_parallel", "data_parallel"};
  Strings structural =
      builder.command.recognised() ? Strings{"port", "host", "served_model_name", "model_revision"} : Strings();
  if (std::ranges::none_of(degrees, has_flag)) structural.insert(structural.end(), degrees.begin(), degrees.end());
  const std::map<std::string, std::string> values = builder.settings.texts();
  for (const auto& [key, entry] : builder.settings.entries()) {
    const Option* option = traits.options.find(key);
    if (option == nullptr || (!traits.takes_flags && !has_flag(key))) continue;
    if (has(degrees, key) && launcher_knows(builder, key, entry.value.text)) continue;
    const bool user = entry.origin == Settings::Origin::kUser;
    if (builder.settings.used.contains(key) && !(user && misses_the_engine(builder, key, *option))) continue;
    const bool needed = has(structural, key) && !has_flag(key) && (!has(degrees, key) || entry.value.text != "1");
    if (!user && !builder.generated && !needed) continue;
    Value value = entry.value;
    if (value.kind == Value::Kind::kText && !user) {
      Rendered rendered = TRY(at(value.place(), render(value.text, values)));
      value.text = rendered.text;
      builder.settings.tested.merge(rendered.used);
    }
    option->write(builder.command, value);
    builder.settings.use(key);
  }
  return {};
}

Result<uint32_t> count_nodes(const LaunchBuilder& builder) {
  const uint32_t count = TRY(builder.engine.node_count(builder));
  if (count > kMaxRanks)
    return bad_input(fmt::format("the command needs {} nodes", count), fmt::format("use at most {}", kMaxRanks));
  if (count > 1 && !builder.engine.traits.multi_node) {
    return bad_input(
        fmt::format("sparkd runs the engine {} on one node only, and this needs {}", builder.engine.traits.display_name,
                    count),
        builder.recipe.min_nodes > 1 ? "use a recipe for one node, or one for vLLM or SGLang" : "pass --solo");
  }
  return count;
}

// Bends the recipe's own parallelism to its node limits and to --solo, and refuses the user's if it does not fit. Call
// this before the user's arguments are appended.
Result<> fit_node_limits(LaunchBuilder& builder, const v1::RunOptions& options) {
  const Recipe& recipe = builder.recipe;
  if (options.solo() && recipe.min_nodes > 1) {
    return bad_input(fmt::format("the recipe runs on at least {} nodes", recipe.min_nodes),
                     "leave out --solo, or change the recipe's `cluster_only` and `min_nodes`");
  }
  LaunchBuilder whole = builder;
  whole.command.append({options.args().begin(), options.args().end()});
  const uint32_t count = TRY(builder.engine.node_count(whole));
  const uint32_t allowed = std::clamp(
      count, recipe.min_nodes, options.solo() ? 1 : recipe.max_nodes.value_or(std::max(count, recipe.min_nodes)));
  if (count == allowed) return {};

  const std::string limit = fmt::format("{} on at {} {}", options.solo() ? "--solo runs" : "the recipe runs",
                                        count < allowed ? "least" : "most", count_of(allowed, "node"));
  const Strings degrees{"pipeline_parallel", "data_parallel", "ep_size", "prefill_context_parallel_size",
                        "tensor_parallel"};
  const auto from_user = [&](const std::string& key) {
    return builder.settings.from_user(key) && (count < allowed || builder.settings.peek(key)->text != "1");
  };
  if (std::ranges::any_of(degrees, from_user) || count != TRY(builder.engine.node_count(builder))) {
    const std::string cause = fmt::format("{}, and these options need {}", limit, count);
    if (options.solo()) return bad_input(cause, "leave out --solo, or the options that need more", "--solo");
    return bad_input(cause,
                     fmt::format("use --tp {}, or change the recipe's {}", allowed,
                                 count < allowed ? "`cluster_only` and `min_nodes`" : "`solo_only` and `max_nodes`"));
  }
  for (const std::string& key : degrees) {
    const std::string wanted = key == degrees.back() ? std::to_string(allowed) : "1";
    if (builder.read(key).value_or("1") == wanted) continue;
    if (!options.solo() && launcher_knows(builder, key, wanted)) {
      builder.settings.set(key, text_value(wanted), Settings::Origin::kRecipe);
    } else {
      builder.write(key, wanted);
    }
  }
  if (allowed > 1) builder.warnings.push_back(fmt::format("{}, so it runs at TP {}", limit, allowed));
  return {};
}

Result<> read_addresses(LaunchBuilder& builder, const v1::RunOptions& options,
                        std::optional<Word> written_master_port) {
  const std::string host = builder.read("host").value_or(builder.engine.traits.host);
  builder.launch.set_host(host == "0.0.0.0" || host == "::" ? "" : host == "localhost" ? "127.0.0.1" : host);
  builder.launch.set_port(TRY(builder.number("port", kMaxPort)).value_or(builder.engine.traits.port));
  const int64_t written = written_master_port ? to_integer(written_master_port->value).value_or(0) : 0;
  builder.launch.set_master_port(options.master_port() != 0
                                     ? options.master_port()
                                     : static_cast<uint32_t>(std::clamp<int64_t>(written, 0, kMaxPort)));
  return {};
}

// The engine would refuse a bad fraction only after the deployment that it replaces has been stopped. A recipe's own
// value is not checked, since it may mean something else to one of its mods.
Result<> check_fraction(const LaunchBuilder& builder) {
  constexpr const char* kKey = "gpu_memory_utilization";
  const Flag flag = builder.engine.flag_for(kKey);
  if (!builder.settings.from_user(kKey) || !builder.command.has(flag)) return {};
  const std::string text = builder.read(kKey).value_or("");
  if (to_number(text).value_or(0) <= 1 && !text.ends_with('%')) return {};
  return bad_input(fmt::format("{} is `{}`", flag.front(), text), "give it a fraction, such as 0.8 for 80%",
                   fmt::format("-o {}", kKey));
}

// Warns of values that only bash can work out.
void warn_of_hidden_values(const LaunchBuilder& builder) {
  for (const Word& word : builder.command.words()) {
    if (word.literal) continue;
    if (contains(word.value, "[@]")) {
      builder.warnings.push_back(
          fmt::format("sparkd cannot read the flags in {}; write the port and the parallelism outside it", word.value));
    }
    for (const std::string& key : builder.settings.keys()) {
      if (!contains(word.value, "${" + key + "}") || builder.env.contains(key) || builder.command.assigned(key))
        continue;
      builder.warnings.push_back(
          fmt::format("${{{0}}} is a shell variable, which nothing sets; for the default, write {{{0}}}", key));
    }
  }
}

// Returns the command that the user or the recipe has written, or "". Every command is run by bash, so a script needs
// no `bash -c` around it, and without that it can take flags.
Result<std::string> written_command(const Recipe& recipe, const v1::RunOptions& options, const Environment& env,
                                    Settings& settings, v1::Launch& launch) {
  ProgramHints hints = program_hints(recipe, options, settings);
  std::string text;
  if (!options.script().empty()) {
    text = with_program(options.script(), hints);
  } else if (!recipe.command.is_null() && !trim(recipe.command.text).empty()) {
    text = TRY(render_command(recipe, hints, settings));
  } else if (hints.model.empty() && (env.contains("LLAMA_ARG_MODEL") || env.contains("LLAMA_ARG_HF_REPO"))) {
    text = with_program("", {hints.image, "llama-cpp", "", true});
  }
  const Unwrapped unwrapped = unwrap_shells(text, starts_an_engine);
  launch.mutable_prelude()->Add(unwrapped.prelude.begin(), unwrapped.prelude.end());
  return unwrapped.text;
}

}  // namespace

Result<LaunchBuilder> build_command(const Recipe& recipe, const v1::RunOptions& options, const Environment& env,
                                    Settings& settings, v1::Launch& launch, Strings& warnings) {
  std::string text = TRY(written_command(recipe, options, env, settings, launch));
  const bool generated = text.empty();
  const Script script = TRY(scan_shell(text));
  const EngineChoice choice = TRY(choose_engine({recipe, options, settings, script}));
  const Engine& engine = *choice.engine;
  if (generated) text = TRY(generate_command(engine, settings));
  launch.set_engine(engine.traits.id);
  launch.set_engine_reason(choice.reason);

  if (!recipe.job) text = in_foreground(TRY(engine.parse(text)), starts_an_engine, warnings);
  Command command = TRY(engine.parse(text));
  LaunchBuilder builder{engine, recipe, env, settings, launch, warnings, std::move(command), generated};
  const std::optional<Word> written_master_port = builder.command.value({"--master-port", "--master-p[ort]"});
  engine.adapt(builder);
  TRY(apply_model(builder));
  TRY(apply_settings(builder));
  TRY(fit_node_limits(builder, options));
  builder.command.append({options.args().begin(), options.args().end()});
  launch.set_node_count(TRY(count_nodes(builder)));
  TRY(read_addresses(builder, options, written_master_port));
  TRY(check_fraction(builder));

  const bool edited = builder.command.text() != text || launch.node_count() > 1;
  if (edited && !builder.command.recognised() && runs_quoted_script(builder.command.words())) {
    return bad_input("the engine is started inside a quoted script, where flags cannot be added to it",
                     "write the script's text as the command itself, without `bash -c`");
  }
  warn_of_hidden_values(builder);
  return builder;
}

}  // namespace sparkd::core
