#include "core/recipe/settings.h"

#include "core/recipe/json.h"
#include "core/recipe/template.h"

namespace sparkd::core {

void Settings::set(const std::string& key, Value value, Origin origin) {
  if (entries_.contains(key) && entries_.at(key).origin > origin) return;
  if (value.is_null()) {
    entries_.erase(key);
  } else {
    entries_[key] = {std::move(value), origin};
  }
}

void Settings::set_option(const std::string& key, const std::string& text) {
  Value value = option_value(text, "-o " + key);
  // A name stays as it was typed, even if it looks like a number or a boolean.
  if (value.is_scalar() && has(words_of("model model_revision served_model_name api_key"), known_spelling(key))) {
    value.kind = Value::Kind::kText;
    value.text = text;
  }
  set(known_spelling(key), std::move(value), Origin::kUser);
}

Result<> Settings::set_field(const std::string& dotted, const std::string& text) {
  const Strings path = split(dotted, '.');
  const std::string key = known_spelling(path.front());
  const Value* old = peek(key);
  const std::string object = old == nullptr     ? "{}"
                             : old->is_scalar() ? TRY(render(old->text, texts())).text
                                                : json_text(*old);
  const std::string changed = TRY(at("-o " + dotted, with_json_field(object, {path.begin() + 1, path.end()}, text)));
  set(key, option_value(changed, "-o " + dotted), Origin::kUser);
  return {};
}

const Value* Settings::peek(const std::string& key) const {
  const auto found = entries_.find(key);
  return found != entries_.end() ? &found->second.value : nullptr;
}

const Value* Settings::use(const std::string& key) {
  used.insert(key);
  return peek(key);
}

std::string Settings::text(const std::string& key) {
  const Value* value = use(key);
  return value != nullptr ? python_text(*value) : "";
}

Strings Settings::keys() const {
  Strings all;
  for (const auto& [key, entry] : entries_) all.push_back(key);
  return all;
}

std::map<std::string, std::string> Settings::texts() const {
  std::map<std::string, std::string> all;
  for (const auto& [key, entry] : entries_) all[key] = python_text(entry.value);
  return all;
}

}  // namespace sparkd::core
