#include "core/paste/container.h"

#include <re2/re2.h>

#include "core/engine/program.h"
#include "core/model/secrets.h"
#include "core/shell/wrapper.h"

namespace sparkd::core {

Strings Container::values(std::string_view option) const {
  Strings found;
  for (const Option& it : options) {
    if (it.name == option) found.push_back(it.value);
  }
  return found;
}

void Container::add_variable(const std::string& text, const std::string& written) {
  const bool passed_on = !contains(text, "=") && (variables.values.contains(text) || is_secret_variable(text));
  add("env", passed_on ? text + "=" + variables.get(text) : text, written);
}

void Container::add_volume(const std::string& text, const std::string& folder, const std::string& written) {
  Strings parts = split(text, ':');
  std::string suffix;
  if (parts.size() > 1 && is_variable_name(replace_all(parts.back(), ",", ""))) {
    if (has(split(parts.back(), ','), "ro")) suffix = ":ro";
    parts.pop_back();
  }
  if (parts.size() == 1) return add("anonymous-volume", text, written + " " + text);
  std::string& source = parts.front();
  if (source.find_first_of(".~") == 0 || contains(source, "/") || has_mark(source, Mark::kHome))
    source = path_from(folder, source);
  add("volume", join(parts, ":") + suffix, written);
}

Statement statement_of(const Strings& words) {
  Statement statement;
  for (const std::string& word : words) statement.push_back({{}, word});
  return statement;
}

Likelihood likelihood_of(const Container& container) {
  static const RE2 other_server("nvcr.io/nim/|text-generation-inference|text-embeddings-inference|modular/max");
  Strings words = container.entrypoint.value_or(Strings());
  words.insert(words.end(), container.command.begin(), container.command.end());
  const Statement statement = statement_of(words);
  for (std::string& word : words) word = shell_quote(word);
  const Script script = scan_shell(unwrap_shells(join(words, " "), starts_an_engine).text).value_or(Script());
  const bool has_arguments = !container.entrypoint && !statement.empty() && is_flag(statement.front());
  const bool in_image = engine_in_image(container.image) != nullptr;
  if (std::ranges::any_of(script.statements, starts_an_engine) ||
      (!container.entrypoint && entrypoint_is_engine(container.image)) ||
      (has_arguments && (in_image || engine_of_flags(statement) != nullptr)))
    return Likelihood::kCertain;
  const bool wants_gpu = !container.values("gpus").empty() || has(container.values("runtime"), "nvidia");
  const bool is_page = contains(container.image, "webui") || contains(container.image, "exporter");
  return in_image || engine_of_flags(statement) != nullptr || (wants_gpu && !is_page) ||
                 RE2::PartialMatch(container.image, other_server)
             ? Likelihood::kLikely
             : Likelihood::kNone;
}

}  // namespace sparkd::core
