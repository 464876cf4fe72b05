#include "core/recipe/template.h"

#include <algorithm>
#include <cctype>

#include "core/text/text.h"

namespace sparkd::core {
namespace {

// Returns the name in the placeholder that `text` starts with, or "".
std::string_view placeholder(std::string_view text) {
  if (!text.starts_with('{')) return {};
  size_t end = 1;
  while (end < text.size() && (std::isalnum(text[end]) != 0 || text[end] == '_' || text[end] == '-')) ++end;
  const bool named = end < text.size() && text[end] == '}' && is_variable_name(text.substr(1, 1));
  return named ? text.substr(1, end - 1) : std::string_view();
}

class Renderer {
 public:
  explicit Renderer(const std::map<std::string, std::string>& values) : values_(values) {}

  Result<Rendered> render(std::string_view text) {
    const bool escapes = contains(text, "{{");
    Rendered result;
    while (!text.empty()) {
      size_t length = 1;
      if (text.starts_with("{{") || text.starts_with("}}")) {
        length = 2;
        result.text += text.substr(0, escapes ? 1 : 2);
      } else if (const std::string_view variable = placeholder(text.substr(1)); text[0] == '$' && !variable.empty()) {
        length = variable.size() + 3;
        result.text += text.substr(0, length);
      } else if (const std::string_view name = placeholder(text); !name.empty()) {
        length = name.size() + 2;
        TRY(insert(std::string(name), result));
      } else {
        result.text += text[0];
      }
      text.remove_prefix(length);
      if (result.text.size() > kMaxCommandLength) {
        return bad_input(fmt::format("with its values filled in, the text is longer than the limit of {} KiB",
                                     kMaxCommandLength / 1024),
                         "move long values into a file that a mod supplies");
      }
    }
    return result;
  }

  std::set<std::string> used;

 private:
  Result<> insert(const std::string& name, Rendered& into) {
    const auto value = values_.find(name);
    if (value == values_.end()) {
      into.gaps.push_back({name, into.text.size()});
      into.text += "{" + name + "}";
      return {};
    }
    if (!done_.contains(name)) {
      const bool cycle = has(path_, name);
      path_.push_back(name);
      if (cycle || path_.size() > kMaxTemplateDepth) {
        return bad_input(fmt::format("values refer to each other {}: {}",
                                     cycle ? "in a circle" : fmt::format("more than {} deep", kMaxTemplateDepth),
                                     join(path_, " -> ")),
                         "write one of them out");
      }
      Rendered rendered = TRY(render(value->second));
      done_[name] = std::move(rendered);
      used.insert(name);
      path_.pop_back();
    }
    const Rendered& done = done_.at(name);
    for (const Rendered::Gap& gap : done.gaps) into.gaps.push_back({gap.name, into.text.size() + gap.offset});
    into.text += done.text;
    return {};
  }

  const std::map<std::string, std::string>& values_;
  std::map<std::string, Rendered> done_;
  Strings path_;
};

}  // namespace

Result<Rendered> render(std::string_view text, const std::map<std::string, std::string>& values) {
  Renderer renderer(values);
  Rendered rendered = TRY(renderer.render(text));
  rendered.used = std::move(renderer.used);
  return rendered;
}

std::string fill_known(std::string_view text, const std::map<std::string, std::string>& values,
                       std::set<std::string>* used) {
  std::string filled;
  for (size_t at = 0; at < text.size() && filled.size() <= kMaxCommandLength;) {
    const auto value = values.find(std::string(placeholder(text.substr(at))));
    if (value == values.end() || value->first.empty() || (at > 0 && text[at - 1] == '$')) {
      filled += text[at++];
      continue;
    }
    filled += value->second;
    at += value->first.size() + 2;
    if (used != nullptr) used->insert(value->first);
  }
  return filled;
}

}  // namespace sparkd::core
