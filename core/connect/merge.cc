#include "core/connect/merge.h"

#include <re2/re2.h>

#include "core/connect/edits.h"
#include "core/recipe/encoding.h"
#include "core/recipe/json.h"
#include "core/recipe/yaml.h"

namespace sparkd::core {
namespace {

// Gives a new value to every line that `opening` begins, or else adds `line`. A comment after the value stays.
void set_line(std::string& text, const std::string& opening, const std::string& value, const std::string& line) {
  const RE2 setting("(?m)^(" + opening + R"()(?:"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|.*?)([ \t]+#.*)?$)");
  if (RE2::GlobalReplace(&text, setting, R"(\1)" + replace_all(value, "\\", "\\\\") + R"(\2)") > 0) return;
  text += (text.empty() || text.ends_with('\n') ? "" : "\n") + line + "\n";
}

// Docker takes the rest of a line as it stands, so the values have no quotes.
std::string merge_env(std::string text, const Json& settings) {
  for (const auto& [name, json] : settings.items()) {
    const auto value = json.get<std::string>();
    set_line(text, fmt::format("(?:export +)?{}=", name), value, fmt::format("{}={}", name, value));
  }
  return text;
}

Result<nlohmann::json> yaml_content(const std::string& text, const std::string& source) {
  static const RE2 something(R"((?m)^\s*(?:[^#\s-]|-[^-]))");
  if (!RE2::PartialMatch(text, something)) return nlohmann::json::object();
  return nlohmann::json::parse(json_text(TRY(parse_yaml(text, source))), nullptr, false);
}

Result<std::string> merge_yaml(std::string text, const Json& settings, const std::string& source) {
  nlohmann::json expected = TRY(yaml_content(text, source));
  if (!expected.is_object()) return cannot_merge("the file is not a map of settings", source);
  for (const auto& [name, json] : settings.items()) {
    const std::string value = dump(json, -1);
    if (expected[name] == nlohmann::json(json)) continue;
    expected[name] = json;
    set_line(text, fmt::format(R"(["']?{}["']?[ \t]*:)", name), fmt::format(" {}", value),
             fmt::format("{}: {}", name, value));
  }
  if (yaml_content(text, source).value_or(nullptr) == expected) return text;
  return cannot_merge("the file does not have one setting to a line", source);
}

}  // namespace

Result<std::string> merge_settings(std::string_view bytes, FileFormat format, const Json& settings,
                                   const std::string& source) {
  constexpr std::string_view kMark = "\xef\xbb\xbf";
  const std::string text = TRY(decode_text(bytes, source));
  const std::string merged = TRY(format == FileFormat::kJson   ? merge_json(text, settings, source)
                                 : format == FileFormat::kToml ? merge_toml(text, settings, source)
                                 : format == FileFormat::kYaml ? merge_yaml(text, settings, source)
                                                               : merge_env(text, settings));
  if (merged == text) return std::string(bytes);
  return std::string(bytes.starts_with(kMark) ? kMark : "") +
         (contains(bytes, "\r\n") ? replace_all(merged, "\n", "\r\n") : merged);
}

}  // namespace sparkd::core
