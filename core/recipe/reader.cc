#include "core/recipe/reader.h"

#include <algorithm>

namespace sparkd::core {

const Value* Reader::value(const std::string& key) {
  asked_.push_back(key);
  const Value* member = map_->find(key);
  return member == nullptr || member->is_null() ? nullptr : member;
}

std::string Reader::place(const std::string& key) const {
  const Value* member = map_->find(key);
  return member != nullptr ? place(*member) : source_;
}

Failure Reader::wrong(const Value& value, const std::string& wanted, const std::string& example) const {
  constexpr size_t kShown = 60;
  return bad_input(fmt::format("{} must be {}, not `{}`", value.key.empty() ? "this item" : "`" + value.key + "`",
                               wanted, python_text(value).substr(0, kShown)),
                   "write it like " + example, place(value));
}

Result<std::string> Reader::scalar(const Value& value) const {
  if (!value.is_scalar()) return wrong(value, "text", "'text in quotes'");
  for (const std::string_view quote : {"\u201c", "\u2018", "\u201e", "\u00ab"}) {
    if (value.text.starts_with(quote)) {
      return bad_input(fmt::format("the value starts with the typographic quote {}", quote),
                       "type plain quotes in their place", place(value));
    }
  }
  return value.text;
}

Result<std::optional<std::string>> Reader::text(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  return TRY(scalar(*member));
}

Result<std::optional<bool>> Reader::flag(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  const Value read = plain_value(member->text);
  if (read.kind != Value::Kind::kBool) return wrong(*member, "true or false", key + ": true");
  return read.text == "True";
}

Result<std::optional<uint32_t>> Reader::count(const std::string& key) {
  constexpr int64_t kLargest = 65535;
  const Value* member = value(key);
  if (member == nullptr) return std::nullopt;
  const int64_t number = to_integer(member->text).value_or(0);
  if (number < 1 || number > kLargest) return wrong(*member, "a whole number from 1", key + ": 2");
  return static_cast<uint32_t>(number);
}

Result<Strings> Reader::texts(const std::string& key) {
  const Value* member = value(key);
  if (member == nullptr) return Strings();
  if (member->kind == Value::Kind::kMap) return wrong(*member, "a list", key + ": [first, second]");
  Strings items;
  for (const Value& item : member->is_scalar() ? std::vector{*member} : member->items) {
    if (!item.is_null()) items.push_back(TRY(scalar(item)));
  }
  return items;
}

Result<Reader> Reader::map(const std::string& key) {
  static const Value empty{Value::Kind::kMap};
  const Value* member = value(key);
  if (member == nullptr || (member->kind == Value::Kind::kList && member->items.empty())) member = &empty;
  if (member->kind != Value::Kind::kMap) return wrong(*member, "a map", "`NAME: value`, one to an indented line");
  return Reader(*member, source_, *warnings_);
}

void Reader::ignore(const Strings& keys) {
  asked_.insert(asked_.end(), keys.begin(), keys.end());
}

void Reader::warn_unsupported(const Strings& keys) {
  for (const std::string& key : keys) {
    const Value* member = value(key);
    if (member != nullptr && (member->is_scalar() || !member->items.empty())) {
      warn(*member, fmt::format("`{}` is not supported and has no effect", key));
    }
  }
}

Result<> Reader::finish() {
  for (const Value& member : members()) {
    if (std::ranges::count(asked_, member.key) > 0) continue;
    const std::string meant = nearest(member.key, asked_);
    if (!meant.empty() && meant == replace_all(lower(member.key), "-", "_")) {
      return bad_input(fmt::format("unknown key `{}`", member.key), fmt::format("write it as `{}`", meant),
                       place(member));
    }
    warn(member, fmt::format("unknown key `{}` has no effect{}", member.key,
                             meant.empty() ? "" : fmt::format("; did you mean `{}`?", meant)));
  }
  return {};
}

}  // namespace sparkd::core
