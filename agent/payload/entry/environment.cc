#include "agent/payload/entry/environment.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string_view>

#include "agent/payload/entry/protocol.h"

namespace entry {
namespace {

struct Reference {
  size_t length = 0;  // Counts the bytes after the dollar sign.
  std::string name;
  std::optional<std::string> fallback;
  bool replaces_empty = false;
};

// Parses what follows a dollar sign.
std::optional<Reference> parse_reference(std::string_view text) {
  const bool braced = text.starts_with('{');
  const std::string_view inside = braced ? text.substr(1, text.find('}') - 1) : text;
  const auto is_in_name = [](char it) { return std::isalnum(it) != 0 || it == '_'; };
  const std::string name(inside.begin(), std::ranges::find_if_not(inside, is_in_name));
  if (name.empty() || std::isdigit(name[0]) != 0) return std::nullopt;
  if (!braced) return Reference{name.size(), name};
  const size_t length = inside.size() + 2;
  if (length > text.size()) return std::nullopt;
  const std::string rest(inside.substr(name.size()));
  if (rest.empty()) return Reference{length, name};
  if (rest.starts_with('-')) return Reference{length, name, rest.substr(1)};
  if (rest.starts_with(":-")) return Reference{length, name, rest.substr(2), true};
  return std::nullopt;
}

std::string expand(const std::string& owner, std::string_view text) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::optional<Reference> reference = text[at] == '$' ? parse_reference(text.substr(at + 1)) : std::nullopt;
    if (!reference) {
      result += text[at];
      continue;
    }
    const char* value = std::getenv(reference->name.c_str());
    const bool missing = value == nullptr || (reference->replaces_empty && *value == '\0');
    if (missing && !reference->fallback) say(owner + " names $" + reference->name + ", which is not set here");
    result += missing ? reference->fallback.value_or("") : value;
    at += reference->length;
  }
  return result;
}

bool is_foreign(std::string url, const std::string& hubs) {
  for (char& letter : url) letter = static_cast<char>(std::tolower(letter));
  if (!url.starts_with("http://") && !url.starts_with("https://")) return false;
  const std::string origin = url.substr(0, url.find_first_of("/?#", url.find("//") + 2));
  return (" " + hubs + " ").find(" " + origin + " ") == std::string::npos;
}

}  // namespace

void export_variables(const Strings& fields) {
  for (const std::string& field : fields) {
    if (!field.starts_with(kLiteralTag) && !field.starts_with(kExpandedTag)) continue;
    const size_t equals = field.find('=', 1);
    const std::string name = field.substr(1, equals - 1);
    const std::string value = field.substr(equals + 1);
    set_variable(name, field[0] == kExpandedTag ? expand(name, value) : value);
  }
}

bool check_hub_endpoint() {
  const std::string hubs = variable("SPARKD_HUBS");
  if (hubs.empty() || variable("HF_TOKEN_PATH") == "/dev/null") return true;
  if (!is_foreign(variable("HF_ENDPOINT"), hubs) && !is_foreign(variable("MODEL_ENDPOINT"), hubs)) return true;
  if (!variable("HF_TOKEN").empty())
    say("HF_TOKEN is withheld, since the endpoint is neither the Hub nor the cluster's hub_mirror");
  return false;
}

void guard_hub_token() {
  if (check_hub_endpoint()) return;
  ::unsetenv("HF_TOKEN");
  ::unsetenv("HUGGING_FACE_HUB_TOKEN");
  set_variable("HF_TOKEN_PATH", "/dev/null");
}

}  // namespace entry
