#include "cli/parser/options.h"

#include <map>

namespace sparkd::cli {
namespace {

Result<std::string> last_word(const core::Strings& words) {
  return words.back();
}

Result<core::Strings> every_word(const core::Strings& words) {
  return words;
}

Result<core::Strings> split_at_commas(const core::Strings& words) {
  core::Strings parts = core::split(core::join(words, ","), ',');
  for (std::string& part : parts) part = core::printable(core::trim(part));
  return parts;
}

}  // namespace

Result<> Options::set(const std::string& name, const core::Strings& words) {
  Parameter& parameter = **std::ranges::find(parameters_, name, &Parameter::name);
  parameter.given = true;
  return at(name, parameter.store(words));
}

std::string Options::first_given_except(std::initializer_list<const void*> fields) const {
  for (const auto& parameter : parameters_) {
    if (parameter->given && !core::has(fields, parameter->field)) return parameter->name();
  }
  return "";
}

Options::Flag Options::flag(const char* names, const char* help) {
  return add<bool>({names, "", help}, [](const core::Strings& /*words*/) { return Result<bool>(true); });
}

Options::OptionalText Options::option(const char* names, const char* value, const char* help) {
  return add<std::optional<std::string>>({names, value, help}, last_word);
}

Options::Text Options::text(const char* names, const char* value, const char* help) {
  return add<std::string>({names, value, help}, last_word);
}

Options::List Options::repeatable(const char* names, const char* value, const char* help) {
  return add<core::Strings>({names, value, help}, every_word);
}

Options::List Options::comma_list(const char* names, const char* value, const char* help) {
  return add<core::Strings>({names, value, help}, split_at_commas);
}

Options::Number Options::number(const char* names, const char* value, Range range, const char* help) {
  return parsed(names, value, [range](const std::string& word) { return parse_number(word, range); }, help);
}

Options::Number Options::nodes_option(List names, Range counts, const char* help) {
  using Count = std::optional<uint32_t>;
  const auto convert = [counts, &names,
                        store_names = parameter_of(&names).store](core::Strings words) -> Result<Count> {
    if (core::to_integer(words.back())) return TRY(parse_number(words.back(), counts));
    words.insert(words.begin(), names.begin(), names.end());
    TRY(store_names(words));
    return std::nullopt;
  };
  return add<Count>({"--nodes", "NODES", help}, convert);
}

Options::Number Options::duration(const char* names, const char* help) {
  return parsed(names, "TIME", parse_duration, help);
}

Options::Text Options::required(const char* name, const char* help) {
  return add<std::string>({name, "", help, Parameter::Count::kRequired}, last_word);
}

Options::List Options::positionals(const char* name, const char* help) {
  return add<core::Strings>({name, "", help, Parameter::Count::kMany}, every_word);
}

Parameter& Options::parameter_of(const void* field) {
  return **std::ranges::find(parameters_, field, &Parameter::field);
}

void Options::append(const std::shared_ptr<Parameter>& parameter) {
  parameters_.insert(std::ranges::find(parameters_, "--json", &Parameter::name), parameter);
}

void Options::omit(std::initializer_list<const void*> fields) {
  std::erase_if(parameters_, [&](const auto& it) { return core::has(fields, it->field); });
}

Result<uint32_t> parse_number(const std::string& text, Options::Range range) {
  const int64_t value = core::to_integer(text).value_or(-1);
  if (value >= range.lowest && value <= range.highest) return static_cast<uint32_t>(value);
  return bad_input(fmt::format("`{}` is not a number from {} to {}", text, range.lowest, range.highest),
                   "give a whole number in that range");
}

Result<uint32_t> parse_duration(std::string text) {
  constexpr int64_t kDay = 86400;
  const std::map<char, int64_t> units{{'s', 1}, {'m', 60}, {'h', 3600}, {'d', kDay}};
  int64_t unit = 1;
  if (!text.empty() && units.contains(text.back())) {
    unit = units.at(text.back());
    text.pop_back();
  }
  const int64_t count = core::to_integer(text).value_or(0);
  if (count < 1 || count > 365 * kDay / unit)
    return bad_input("this is not a time from a second to a year", "write it like 90s, 30m, 12h or 7d");
  return static_cast<uint32_t>(count * unit);
}

Result<> check_names_or_all(const core::Strings& names, bool all, const std::string& lister) {
  if (names.empty() == all) return {};
  return bad_input("give either names or --all", fmt::format("`sparkd {}` shows the names", lister));
}

}  // namespace sparkd::cli
