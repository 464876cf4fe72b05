#include "core/engine/launch_builder.h"

#include <re2/re2.h>

#include "core/engine/engine.h"

namespace sparkd::core {
namespace {

// Follows $NAME and ${NAME:-DEFAULT} to the script's own assignment, if `command` is given, or else to `env`.
std::optional<std::string> value_of(const Word& word, const Command* command, const Environment& env) {
  static const RE2 variable(R"(\$\{?(\w+)(?::?-([^}$]*))?\}?)");
  std::string name;
  std::string fallback;
  if (word.literal) return word.value;
  if (!RE2::FullMatch(word.value, variable, &name, &fallback)) return std::nullopt;
  if (const auto assigned = command != nullptr ? command->assigned(name) : std::nullopt)
    return value_of(*assigned, nullptr, env);
  if (env.contains(name)) return env.at(name);
  return fallback.empty() ? std::nullopt : std::optional(fallback);
}

}  // namespace

std::optional<std::string> LaunchBuilder::read(const std::string& key) const {
  const Option* option = engine.traits.options.find(key);
  const std::optional<Word> word = option != nullptr ? command.value(option->flag) : std::nullopt;
  if (!word && option != nullptr && engine.traits.takes_flags && command.recognised()) return std::nullopt;
  if (auto value = word ? value_of(*word, &command, env) : std::nullopt) return value;
  if (settings.peek(key) != nullptr) return settings.text(key);
  return word ? std::optional(word->value) : std::nullopt;
}

Result<std::optional<uint32_t>> LaunchBuilder::number(const std::string& key, uint32_t highest) const {
  const std::optional<std::string> text = read(key);
  if (!text) return std::nullopt;
  const int64_t value = to_integer(*text).value_or(0);
  if (value >= 1 && value <= highest) return static_cast<uint32_t>(value);
  const Option* option = engine.traits.options.find(key);
  return bad_input(fmt::format("{} is `{}`", option != nullptr ? option->flag.front() : key, *text),
                   fmt::format("give it a number from 1 to {}", highest));
}

void LaunchBuilder::write(const std::string& key, const std::string& text) {
  if (const Option* option = engine.traits.options.find(key)) {
    command.set(option->flag, {text});
  } else {
    settings.set(key, text_value(text), Settings::Origin::kUser);
  }
  settings.use(key);
}

void LaunchBuilder::note(const std::string& key, const std::string& text) const {
  v1::Setting& setting = *launch.add_engine_notes();
  setting.set_key(key);
  setting.set_value(text);
}

std::string note_of(const v1::Launch& launch, const std::string& key) {
  const auto found = std::ranges::find(launch.engine_notes(), key, &v1::Setting::key);
  return found != launch.engine_notes().end() ? found->value() : "";
}

void RankBuilder::need_port(uint32_t number, const char* purpose, const char* remedy) {
  v1::Port& port = ports.emplace_back();
  port.set_number(number);
  port.set_purpose(purpose);
  port.set_remedy(remedy);
}

void RankBuilder::await_rank(uint32_t other) {
  // Only bash has /dev/tcp, so another shell would wait for ever.
  prelude.push_back(fmt::format(
      R"([ -n "${{BASH_VERSION-}}" ] || )"
      "{{ echo 'sparkd: this engine needs bash to span nodes; use an image that has it' >&2; exit 1; }}; "
      "echo 'sparkd: waiting for rank {0} at {1}:{2}'; until (: </dev/tcp/{1}/{2}) 2>/dev/null; do sleep 0.1; done",
      other, addresses.at(other), master_port));
}

}  // namespace sparkd::core
