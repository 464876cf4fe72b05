#include "core/engine/options.h"

#include <limits>

#include "core/recipe/json.h"

namespace sparkd::core {
namespace {

std::string flag_of(const std::string& key) {
  return "--" + replace_all(key, "_", "-");
}

std::string word_for(const Value& value, Option::Kind kind) {
  if (!value.is_scalar()) return json_text(value);
  if (value.kind == Value::Kind::kBool && kind == Option::Kind::kOnOff) return value.truthy() ? "on" : "off";
  if (value.kind == Value::Kind::kBool) return lower(value.text);
  // Recipes written for tools that quote nothing bring quotes of their own.
  const std::string& text = value.text;
  const bool quoted = text.size() > 1 && text.starts_with('\'') && text.find('\'', 1) == text.size() - 1;
  return quoted ? text.substr(1, text.size() - 2) : text;
}

}  // namespace

void Option::write(Command& command, const Value& value) const {
  if (kind == Kind::kSwitch || kind == Kind::kNegatable) {
    const Flag opposite{"--no-" + flag.front().substr(2)};
    command.remove(value.truthy() ? opposite : flag, 0);
    if (value.truthy() || kind == Kind::kNegatable) command.set(value.truthy() ? flag : opposite, {}, 0);
    return;
  }
  const bool list = value.kind == Value::Kind::kList;
  Strings words;
  for (const Value& item : list ? value.items : std::vector{value}) words.push_back(word_for(item, kind));
  if (kind == Kind::kWords && !list) words = words_of(words.front());
  command.remove(command.parts_of(flag));  // Dotted flags would win, wherever they stand.
  command.set(flag, words, list || kind == Kind::kWords ? std::numeric_limits<size_t>::max() : 1);
}

Options& Options::add(Option::Kind kind, std::string_view keys) {
  for (const std::string& entry : words_of(keys)) {
    const Strings sides = split(entry, '=');
    const auto whole = [](const std::string& it) { return replace_all(replace_all(it, "[", ""), "]", ""); };
    Option& option = options_[keys_.emplace_back(whole(sides.front()))] = {{}, kind};
    for (const std::string& spelling : sides.size() > 1 ? split(sides.back(), '|') : Flag{flag_of(entry)}) {
      option.flag.push_back(whole(spelling));
      if (spelling != option.flag.back()) option.flag.push_back(spelling);
    }
  }
  return *this;
}

const Option* Options::find(const std::string& key) const {
  const auto found = options_.find(canonical_key(key));
  return found != options_.end() ? &found->second : nullptr;
}

std::string Options::canonical_key(const std::string& key) const {
  if (options_.contains(key)) return key;
  const std::string flag = flag_of(key);
  const auto found = std::ranges::find_if(
      options_, [&](const auto& it) { return has(it.second.flag, flag) || has(it.second.flag, "--" + key); });
  return found != options_.end() ? found->first : key;
}

}  // namespace sparkd::core
