#include "core/recipe/condition.h"

#include <algorithm>

namespace sparkd::core {
namespace {

using Values = std::vector<Value>;

std::optional<double> number_of(const Value& value) {
  char* end = nullptr;
  const double number = std::strtod(value.text.c_str(), &end);
  const bool whole = value.kind != Value::Kind::kBool && !value.text.empty() && *end == '\0';
  return whole ? std::optional(number) : std::nullopt;
}

bool equal(const Value& a, const Value& b) {
  if ((a.kind == Value::Kind::kBool) != (b.kind == Value::Kind::kBool)) return false;
  return number_of(a) && number_of(b) ? number_of(a) == number_of(b) : lower(python_text(a)) == lower(python_text(b));
}

bool is_among(const Values& facts, const Value& wanted) {
  if (wanted.kind == Value::Kind::kList)
    return std::ranges::any_of(wanted.items, [&](const Value& it) { return is_among(facts, it); });
  return std::ranges::any_of(facts, [&](const Value& fact) { return equal(fact, wanted); });
}

bool passes_operator(const Values& facts, const Value& test, Strings& warnings) {
  const std::string& name = test.key;
  if (name == "eq" || name == "in") return is_among(facts, test);
  if (name == "ne" || name == "not_in") return !is_among(facts, test);
  if (!has(Strings{"gt", "gte", "lt", "lte"}, name)) {
    warnings.push_back(fmt::format(
        "{}: unknown operator `{}`, so the override is not applied; use eq, ne, in, not_in, gt, gte, lt or lte",
        test.place(), name));
    return false;
  }
  if (facts.empty()) return false;
  const std::optional<double> fact = number_of(facts.front());
  const std::optional<double> bound = number_of(test);
  if (!fact || !bound) {
    warnings.push_back(
        fmt::format("{}: `{}` compares numbers only, so the override is not applied", test.place(), name));
    return false;
  }
  return *fact == *bound ? name.ends_with('e') : (*fact > *bound) == name.starts_with('g');
}

bool passes(const Values& facts, const Value& test, Strings& warnings) {
  if (test.kind != Value::Kind::kMap) return is_among(facts, test);
  return std::ranges::all_of(test.items, [&](const Value& it) { return passes_operator(facts, it, warnings); });
}

}  // namespace

bool holds(const Value& when, const Facts& facts, Settings& settings, Strings& warnings) {
  bool all = true;
  for (const Value& test : when.items) {
    if (test.key == "config" && test.kind == Value::Kind::kMap) {
      for (const Value& inner : test.items) {
        const Value* value = settings.use(inner.key);
        all = passes(value != nullptr ? Values{*value} : Values(), inner, warnings) && all;
      }
    } else if (const auto found = facts.find(test.key); found != facts.end()) {
      all = passes(found->second, test, warnings) && all;
    } else {
      Strings selectors{"config"};
      for (const auto& [name, values] : facts) selectors.push_back(name);
      warnings.push_back(fmt::format("{}: unknown selector `{}`, so the override is not applied{}", test.place(),
                                     test.key, did_you_mean(test.key, selectors)));
      all = false;
    }
  }
  return all;
}

}  // namespace sparkd::core
