#include "core/recipe/reader.h"

#include <algorithm>
#include <cmath>

namespace sparkd::core {

const Value* Reader::value(const std::string& key) {
  asked_.push_back(key);
  const Value* member = map_->find(key);
  return member == nullptr || member->is_null() ? nullptr : member;
}

std::string Reader::place(const std::string& key) const {
  const Value* member = map_->find(key);
  return member != nullptr ? member->place() : map_->place();
}

Failure Reader::wrong(const Value& value, const std::string& wanted, const std::string& example) {
  constexpr size_t kShown = 60;
  return bad_input(fmt::format("{} must be {}, not `{}`", value.key.empty() ? "this item" : "`" + value.key + "`",
                               wanted, python_text(value).substr(0, kShown)),
                   "write it like " + example, value.place());
}

Result<std::string> Reader::scalar(const Value& value) {
  if (!value.is_scalar()) return wrong(value, "text", "'text in quotes'");
  for (const std::string_view quote : {"\u201c", "\u2018", "\u201e", "\u00ab"}) {
    if (value.text.starts_with(quote)) {
      return bad_input(fmt::format("the value starts with the typographic quote {}", quote),
                       "type plain quotes in their place", value.place());
    }
  }
  return value.text;
}

Result<std::optional<std::string>> Reader::text(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  return TRY(scalar(*member));
}

Result<Value> Reader::word(const std::string& key) {
  const std::string read(trim(TRY(text(key)).value_or("")));
  if (read.empty()) return Value();
  Value member = *value(key);
  member.text = read;
  return member;
}

Result<std::string> Reader::path(const std::string& key) {
  std::string read = TRY(text(key)).value_or("");
  if (read.starts_with("$HOME/")) read.replace(0, read.find('/'), "~");
  if (read.empty() || read.starts_with('/') || read.starts_with("~/")) return read;
  return wrong(*value(key), "a path that starts with / or ~/", key + ": /srv/files");
}

Result<std::optional<bool>> Reader::flag(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  const Value read = plain_value(member->text);
  if (read.kind != Value::Kind::kBool) return wrong(*member, "true or false", key + ": true");
  return read.text == "True";
}

Result<std::optional<uint32_t>> Reader::count(const std::string& key) {
  constexpr int64_t kMaxCount = 1 << 30;
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  const int64_t number = to_integer(member->text).value_or(-2);
  if (number == 0 || number == -1) return std::nullopt;
  if (number < 1 || number > kMaxCount) return wrong(*member, "a whole number from 1", key + ": 2");
  return static_cast<uint32_t>(number);
}

Result<std::optional<uint32_t>> Reader::seconds(const std::string& key) {
  constexpr double kMaxSeconds = 1e9;
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  const Value read = plain_value(member->text);
  if (read.kind != Value::Kind::kNumber) return wrong(*member, "a number of seconds", key + ": 600");
  return static_cast<uint32_t>(std::ceil(std::clamp(std::strtod(read.text.c_str(), nullptr), 0.0, kMaxSeconds)));
}

std::vector<const Value*> Reader::items(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return {};
  if (member->kind != Value::Kind::kList) return {member};
  std::vector<const Value*> all;
  for (const Value& item : member->items) {
    if (!item.is_null()) all.push_back(&item);
  }
  return all;
}

Result<Strings> Reader::texts(const std::string& key) {
  Strings all;
  for (const Value* item : items(key)) all.push_back(TRY(scalar(*item)));
  return all;
}

Result<Reader> Reader::open(const Value& value) const {
  if (value.kind != Value::Kind::kMap) return wrong(value, "a map", "`NAME: value`, one to an indented line");
  return Reader(value, *warnings_, log_);
}

Result<Reader> Reader::map(const std::string& key) {
  static const Value empty{Value::Kind::kMap};
  const Value* member = value(key);
  return open(member == nullptr || (member->kind == Value::Kind::kList && member->items.empty()) ? empty : *member);
}

void Reader::ignore(const Strings& keys) {
  asked_.insert(asked_.end(), keys.begin(), keys.end());
}

void Reader::warn_unsupported(const Strings& keys, std::string_view instead) {
  for (const std::string& key : keys) {
    const Value* member = value(key);
    if (member != nullptr && member->truthy()) warn(*member, fmt::format("`{}` has no effect: {}", key, instead));
  }
}

Result<> Reader::finish() {
  if (log_ != nullptr) log_->accepted.insert(asked_.begin(), asked_.end());
  for (const Value& member : members()) {
    if (has(asked_, member.key)) continue;
    const std::string meant = nearest(member.key, asked_);
    if (meant == lower(member.key) && has(words_of("model command container defaults env mods"), meant)) {
      return bad_input(fmt::format("unknown key `{}`", member.key), fmt::format("write it as `{}`", meant),
                       member.place());
    }
    warn(member, fmt::format("unknown key `{}` has no effect{}", member.key, did_you_mean(member.key, asked_)));
    if (log_ != nullptr && !meant.empty()) log_->typos.push_back(warnings_->back());
  }
  return {};
}

}  // namespace sparkd::core
