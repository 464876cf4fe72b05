#include <toml++/toml.h>

#include "core/connect/edits.h"
#include "core/text/text.h"

namespace sparkd::core {
namespace {

// The settings' names need no quotes. Their values are text or integers, which TOML writes as JSON does.
class TomlMerger {
 public:
  explicit TomlMerger(std::string text) : text_(std::move(text)) {
    if (!text_.empty() && !text_.ends_with('\n')) text_ += '\n';
  }

  // `table` becomes what the edited text should say.
  std::string merge(toml::table& table, const Json& settings) {
    merge_table(table, settings, "");
    return with_edits(text_, edits_);
  }

 private:
  size_t offset_of(toml::source_position position) const {
    size_t at = 0;
    for (uint32_t line = 1; line < position.line; ++line) at = text_.find('\n', at) + 1;
    for (uint32_t column = 1; column < position.column; ++column) at += utf8_length(std::string_view(text_).substr(at));
    return at;
  }

  // New values follow the table's header. The root has none, and its first line may name a schema.
  size_t place_for_values(const toml::table& table, const std::string& path) const {
    if (!path.empty()) return offset_of({table.source().begin.line + 1, 1});
    return text_.starts_with("#:") ? text_.find('\n') + 1 : 0;
  }

  void merge_table(toml::table& table, const Json& settings, const std::string& path) {
    std::string added;
    for (const auto& [name, value] : settings.items()) {
      if (value.is_object()) continue;
      const toml::table parsed = toml::parse("value = " + dump(value, -1));
      if (const toml::node* old = table.get(name); old == nullptr) {
        added += fmt::format("{} = {}\n", name, dump(value, -1));
      } else if (toml::table{{"value", *old}} != parsed) {
        edits_.push_back({offset_of(old->source().begin), offset_of(old->source().end), dump(value, -1)});
      }
      table.insert_or_assign(name, *parsed.get("value"));
    }
    const bool is_new = !path.empty() && table.source().begin.line == 0;
    const size_t place = is_new ? text_.size() : place_for_values(table, path);
    if (!added.empty()) edits_.push_back({place, place, is_new ? fmt::format("\n[{}]\n{}", path, added) : added});
    for (const auto& [name, value] : settings.items()) {
      if (!value.is_object()) continue;
      if (!table[name].is_table()) table.insert_or_assign(name, toml::table());
      merge_table(*table[name].as_table(), value, path.empty() ? name : fmt::format("{}.{}", path, name));
    }
  }

  std::string text_;
  std::vector<TextEdit> edits_;
};

Result<toml::table> parse_toml(const std::string& text, const std::string& source) {
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    return cannot_merge(fmt::format("the file is not TOML: {}", error.description()),
                        fmt::format("{}:{}", source, error.source().begin.line));
  }
}

}  // namespace

Result<std::string> merge_toml(const std::string& text, const Json& settings, const std::string& source) {
  Result<toml::table> table = parse_toml(text, source);
  if (!table) return Failure(table.error());
  std::string merged = TomlMerger(text).merge(*table, settings);
  if (const Result<toml::table> result = parse_toml(merged, source); result && *result == *table) return merged;
  return cannot_merge("a table that sparkd adds to is written inline or with dotted keys", source);
}

}  // namespace sparkd::core
