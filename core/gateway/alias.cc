#include "core/gateway/alias.h"

#include <re2/re2.h>
#include <nlohmann/json.hpp>

#include "core/gateway/json_scanner.h"
#include "core/gateway/routes.h"
#include "core/model/names.h"
#include "core/text/url.h"

namespace sparkd::core {
namespace {

Result<> check_model_name(const std::string& name, const char* what) {
  if (!name.empty() && name.size() <= kMaxModelNameLength && printable(name) == name &&
      name.find_first_of("\t\n") == std::string::npos && trim(name) == name)
    return {};
  return bad_input(fmt::format("`{}` cannot be {}", printable(name.substr(0, kMaxModelNameLength)), what),
                   fmt::format("give it 1 to {} bytes of text, on one line", kMaxModelNameLength));
}

Result<> check_parameters(const std::string& text) {
  constexpr size_t kMaxBytes = size_t{32} * 1024;
  constexpr size_t kMaxKeyLength = 128;
  if (text.empty()) return {};
  if (text.size() > kMaxBytes || !JsonScanner().feed(text, [](const JsonScanner::Member& /*member*/) {}) ||
      !nlohmann::json::accept(text))
    return bad_input("the parameters are not a JSON object of up to 32 KiB", "give fewer or shorter ones");
  const auto parameters = nlohmann::json::parse(text);
  for (const auto& [name, value] : parameters.items()) {
    if (!is_variable_name(name) || name.size() > kMaxKeyLength)
      return bad_input(fmt::format("`{}` cannot be the name of a parameter", name),
                       "use letters, digits and underscores");
    if (name == "model" || name == "stream")
      return bad_input(fmt::format("an alias cannot set `{}` as a parameter", name), "leave it out");
  }
  return {};
}

// Returns the JSON with its keys sorted.
std::string normal_form(const std::string& parameters) {
  return parameters.empty() ? "" : nlohmann::json::parse(parameters).dump();
}

}  // namespace

Result<> check_alias(const v1::Alias& alias) {
  TRY(check_model_name(alias.name(), "the name of an alias"));
  if (alias.model().empty() && alias.url().empty())
    return bad_input(alias.name() + " stands for nothing", "name a deployment or a model, or give a URL");
  if (alias.model().empty() && is_pattern(alias.name()))
    return bad_input("a pattern is no name for the server at the URL", "give that server's name for the model too");
  if (!alias.model().empty()) TRY(check_model_name(alias.model(), "the name of a model"));
  if (!alias.url().empty() && TRY(parse_base_url(alias.url())).path.ends_with("/completions"))
    return bad_input("the URL is that of one route", "give the base URL, such as http://HOST:8000/v1");
  if (!alias.api_key_secret().empty() && (alias.url().empty() || !is_variable_name(alias.api_key_secret())))
    return bad_input("a key is for a URL, and is given as the name of a secret",
                     "store it with `sparkd secret set NAME`");
  TRY(check_parameters(alias.defaults()));
  return check_parameters(alias.forced());
}

Result<> check_key(const v1::ApiKey& key) {
  constexpr int kMaxModels = 100;
  TRY(check_name(key.name(), "key"));
  if (key.models_size() > kMaxModels)
    return bad_input(fmt::format("a key lists at most {} models", kMaxModels), "use a pattern such as 'qwen*'");
  for (const std::string& model : key.models()) TRY(check_model_name(model, "the name of a model"));
  return {};
}

// Extensions and desktop programs have origins of other schemes, such as app://obsidian.md.
Result<Strings> parse_origins(const std::string& text) {
  constexpr size_t kMaxOrigins = 100;
  static const RE2 form(R"(\*|[a-z][a-z0-9+.-]{0,40}://(?:[a-z0-9_.-]{1,253}|\[[0-9a-f:]{2,40}\])(?::\d{1,5})?)");
  static const RE2 usual_port("^(?:(http://.*):80|(https://.*):443)$");
  Strings origins = words_of(replace_all(lower(text), ",", " "));
  if (origins.size() > kMaxOrigins)
    return bad_input(fmt::format("there are over {} origins", kMaxOrigins), "give fewer");
  for (std::string& origin : origins) {
    if (origin.ends_with('/')) origin.pop_back();
    if (!RE2::FullMatch(origin, form))
      return bad_input(fmt::format("`{:.80}` is not an origin", printable(origin)),
                       "give a page's address without its path, such as https://chat.example:8443, or * for all");
    RE2::Replace(&origin, usual_port, R"(\1\2)");
  }
  return origins;
}

Strings describe_changes(const v1::Alias& before, const v1::Alias& after) {
  Strings changes;
  const auto compare = [&](const char* key, const std::string& old, const std::string& now) {
    if (old != now)
      changes.push_back(fmt::format("{}: {} -> {}", key, old.empty() ? "(none)" : old, now.empty() ? "(none)" : now));
  };
  compare("model", before.model(), after.model());
  compare("url", before.url(), after.url());
  compare("api_key_secret", before.api_key_secret(), after.api_key_secret());
  compare("defaults", normal_form(before.defaults()), normal_form(after.defaults()));
  compare("force", normal_form(before.forced()), normal_form(after.forced()));
  return changes;
}

}  // namespace sparkd::core
