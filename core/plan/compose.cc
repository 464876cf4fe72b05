#include "core/plan/compose.h"

#include <algorithm>
#include <set>

#include <re2/re2.h>

#include "core/plan/resolve.h"
#include "core/recipe/template.h"
#include "core/shell/repair.h"

namespace sparkd::core {
namespace {

constexpr uint32_t kHighestPort = 65535;

// As sparkrun prints it, so that a template works alike under both.
std::string override_text(const std::string& text) {
  const std::string small = lower(text);
  if (small == "true" || small == "yes") return "True";
  return small == "false" || small == "no" ? "False" : text;
}

class Composer {
 public:
  Composer(const Recipe& recipe, const v1::RunOptions& options, const Environment& env, Strings& warnings)
      : recipe_(recipe), options_(options), env_(env), warnings_(warnings) {
    if (!recipe.model.empty()) values_["model"] = recipe.model;
    for (const auto& [key, value] : recipe.defaults) values_[key] = python_text(value);
    for (const v1::Setting& setting : options.overrides()) {
      const std::string key = values_.contains(setting.key()) ? setting.key() : replace_all(setting.key(), "-", "_");
      values_[key] = override_text(setting.value());
      overridden_.insert(key);
    }
  }

  Result<Composed> compose() {
    Command command = TRY(write_command());
    const uint32_t written_master_port = TRY(number(command, {"--master-port"}, "", kHighestPort)).value_or(0);
    TRY(engine_->adapt(command, recipe_, options_, warnings_));
    apply_settings(command);
    const Strings arguments(options_.args().begin(), options_.args().end());
    TRY(fit_node_limits(command, arguments));
    command.append(arguments);
    TRY(engine_->check(command));
    if (command.text().size() > kLongestCommand) {
      return bad_input(fmt::format("the command is longer than the limit of {} KiB", kLongestCommand / 1024),
                       "move long values into a file that a mod supplies");
    }

    Composed composed{std::string(engine_->name()), command.text()};
    composed.model = values_.contains("model") ? values_.at("model") : "";
    composed.host = setting(command, engine_->flag_for("host"), "host").value_or("");
    composed.port =
        TRY(number(command, engine_->flag_for("port"), "port", kHighestPort)).value_or(engine_->default_port());
    composed.master_port = options_.master_port() != 0 ? options_.master_port() : written_master_port;
    composed.node_count = TRY(node_count(command));
    const bool edited = command.text() != rendered_ || composed.node_count > 1;
    if (edited && !command.recognised() && command.has({"-c", "-lc"})) {
      return bad_input("the engine is started inside a quoted script, where flags cannot be added to it",
                       "write the script's text as the command itself, without `bash -c`");
    }
    return composed;
  }

 private:
  Result<Command> write_command() {
    if (trim(recipe_.command).empty()) {
      return bad_input("the recipe has no `command`", "add one, such as `command: vllm serve {model} --port {port}`");
    }
    const Rendered rendered = TRY(render(repair_continuations(recipe_.command), values_));
    const Script script = TRY(scan_shell(rendered.text));
    for (const Rendered::Gap& gap : rendered.gaps) {
      const auto holds_gap = [&](const Span& span) { return span.begin <= gap.offset && gap.offset < span.end; };
      if (std::ranges::none_of(script.comments, holds_gap))
        return unfilled(gap.name, line_of_command(rendered.text, gap.offset));
    }
    TRY(check_statements(rendered.text, script));
    used_ = rendered.used;
    rendered_ = rendered.text;
    engine_ = TRY(choose_engine(recipe_, script));
    return engine_->parse(rendered.text);
  }

  Strings value_names() const {
    Strings names;
    for (const auto& [key, value] : values_) names.push_back(key);
    return names;
  }

  Failure unfilled(const std::string& name, const std::string& place) const {
    const std::string meant = nearest(name, value_names());
    return bad_input(
        fmt::format("{{{}}} has no value", name),
        meant.empty()
            ? fmt::format("add `{0}` to `defaults` or pass -o {0}=VALUE; for literal braces, double them", name)
            : fmt::format("did you mean {{{}}}?", meant),
        place);
  }

  // An override reaches the engine even where the command has no placeholder for it. So do the few defaults that
  // decide where and how the engine runs, unless the command has the flag.
  void apply_settings(Command& command) {
    const Strings structural{"tensor_parallel",  "pipeline_parallel", "data_parallel", "port", "host",
                             "served_model_name"};
    for (const auto& [key, value] : values_) {
      if (used_.contains(key)) continue;
      const Flag flag = engine_->flag_for(key);
      const bool needed = std::ranges::count(structural, key) > 0 && !command.has(flag) &&
                          !(key.ends_with("_parallel") && value == "1");
      if (!flag.empty() && (overridden_.contains(key) || needed)) {
        command.set(flag, value);
      } else if (overridden_.contains(key)) {
        Strings known = engine_->keys();
        known.insert(known.end(), used_.begin(), used_.end());
        const std::string meant = nearest(key, known);
        warnings_.push_back(fmt::format("-o {} has no effect, as the command has no {{{}}}; {}", key, key,
                                        meant.empty() ? "put engine flags after `--`" : "did you mean " + meant + "?"));
      }
    }
  }

  // A flag's value where it can be known now: written out, or one of the recipe's variables. Else the setting `key`.
  std::optional<std::string> setting(const Command& command, const Flag& flag, const std::string& key) const {
    static const RE2 variable(R"(\$\{?(\w+)(?::?-([^}$]*))?\}?)");
    const std::optional<Word> word = command.value(flag);
    if (!word) return std::nullopt;
    std::string name;
    std::string fallback;
    if (word->literal) return word->value;
    if (RE2::FullMatch(word->value, variable, &name, &fallback)) {
      if (env_.contains(name)) return env_.at(name);
      if (!fallback.empty()) return fallback;
    }
    return values_.contains(key) ? values_.at(key) : word->value;
  }

  Result<std::optional<uint32_t>> number(const Command& command, const Flag& flag, const std::string& key,
                                         uint32_t highest) const {
    const std::optional<std::string> text = setting(command, flag, key);
    if (!text) return std::nullopt;
    const int64_t value = to_integer(*text).value_or(0);
    if (value < 1 || value > highest) {
      return bad_input(fmt::format("{} is `{}`", flag.front(), *text),
                       fmt::format("give it a number from 1 to {}", highest));
    }
    return static_cast<uint32_t>(value);
  }

  Result<uint32_t> degree(const Command& command, const std::string& key) const {
    return TRY(number(command, engine_->flag_for(key), key, kMostRanks)).value_or(1);
  }

  Result<uint32_t> node_count(const Command& command) const {
    const uint32_t count = TRY(degree(command, "tensor_parallel")) * TRY(degree(command, "pipeline_parallel"));
    if (count > kMostRanks)
      return bad_input(fmt::format("the command needs {} nodes", count), fmt::format("use at most {}", kMostRanks));
    return count;
  }

  // The recipe's own numbers give way to its limits. The user's do not.
  Result<> fit_node_limits(Command& command, const Strings& arguments) {
    Command whole = command;
    whole.append(arguments);
    const uint32_t count = TRY(node_count(whole));
    const uint32_t allowed =
        std::clamp(count, recipe_.min_nodes, recipe_.max_nodes.value_or(std::max(kMostRanks, recipe_.min_nodes)));
    if (count == allowed) return {};
    const std::string limit =
        fmt::format("the recipe runs on at {} {}", count < allowed ? "least" : "most", count_of(allowed, "node"));
    if (overridden_.contains("tensor_parallel") || overridden_.contains("pipeline_parallel") ||
        count != TRY(node_count(command))) {
      return bad_input(fmt::format("{}, and these options need {}", limit, count),
                       fmt::format("use --tp {}, or change the recipe's {}", allowed,
                                   count < allowed ? "`cluster_only` and `min_nodes`" : "`solo_only` and `max_nodes`"));
    }
    const Flag pipeline = engine_->flag_for("pipeline_parallel");
    if (command.has(pipeline)) command.set(pipeline, "1");
    command.set(engine_->flag_for("tensor_parallel"), std::to_string(allowed));
    if (allowed > 1) warnings_.push_back(fmt::format("{}, so it runs at TP {}", limit, allowed));
    return {};
  }

  const Recipe& recipe_;
  const v1::RunOptions& options_;
  const Environment& env_;
  Strings& warnings_;
  std::map<std::string, std::string> values_;
  std::set<std::string> overridden_;
  std::set<std::string> used_;
  std::string rendered_;
  const Engine* engine_ = nullptr;
};

}  // namespace

Result<Composed> compose(const Recipe& recipe, const v1::RunOptions& options, const Environment& env,
                         Strings& warnings) {
  Result<Composed> composed = Composer(recipe, options, env, warnings).compose();
  if (composed) return composed;
  std::string& place = composed.error().place;
  const std::string command =
      recipe.command_line > 0 ? fmt::format("{}:{}", recipe.source, recipe.command_line) : recipe.source;
  place = place.empty() ? command : fmt::format("{}, {}", command, place);
  return composed;
}

}  // namespace sparkd::core
