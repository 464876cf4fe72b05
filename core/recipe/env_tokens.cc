#include "core/recipe/env_tokens.h"

#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

constexpr std::string_view kConfig = "{config.";
constexpr std::string_view kLaunch = "{launch.";

// Returns the token that `text` starts with, or "".
std::string_view token_at(std::string_view text) {
  if (!text.starts_with(kConfig) && !text.starts_with(kLaunch)) return {};
  const size_t end = text.find_first_of("{}", 1);
  return end != std::string_view::npos && text[end] == '}' ? text.substr(0, end + 1) : std::string_view();
}

std::string name_in(std::string_view token) {
  return std::string(token.substr(kConfig.size(), token.size() - kConfig.size() - 1));
}

Result<std::string> config_value(std::string_view token, Settings& settings) {
  const std::string name = name_in(token);
  if (!is_variable_name(name))
    return bad_input(fmt::format("{} is not a token", token), "put only a default's name after `config.`");
  const Value* value = settings.use(name);
  if (value == nullptr)
    return bad_input(fmt::format("{} has no value", token),
                     fmt::format("add `{}` to `defaults`{}", name, did_you_mean(name, settings.keys())));
  if (!value->is_scalar()) return bad_input(fmt::format("{} is a list or a map", token), "write that default as text");
  return value->text;
}

Result<> check_launch_token(std::string_view token) {
  const Strings known =
      words_of("num_nodes node_rank node_host cluster_id model_revision model_path runtime_cache_dir");
  if (has(known, name_in(token))) return {};
  return bad_input(fmt::format("there is no token {}", token), "after `launch.`, use one of " + join(known, ", "));
}

}  // namespace

Result<v1::Variable> fill_config_tokens(const std::string& name, const Value& value, Settings& settings) {
  v1::Variable variable;
  variable.set_name(name);
  if (const Value* literal = value.find("literal"); literal != nullptr && value.items.size() == 1) {
    variable.set_value(python_text(*literal));
    return variable;
  }
  const std::string written = python_text(value);
  variable.set_expand(contains(written, "$"));
  std::string& filled = *variable.mutable_value();
  for (std::string_view rest = written; !rest.empty() && filled.size() <= kMaxCommandLength;) {
    const std::string_view inner = token_at(rest.substr(1));
    const std::string_view token = token_at(rest);
    size_t length = std::max<size_t>(1, token.size());
    if (!inner.empty() && rest[0] == '$') {
      length = inner.size() + 1;
      filled += rest.substr(0, length);
    } else if (!inner.empty() && rest[0] == '{' && rest.substr(inner.size() + 1).starts_with('}')) {
      length = inner.size() + 2;
      filled += inner;
    } else if (token.starts_with(kConfig)) {
      filled += TRY(at(value.place(), config_value(token, settings)));
    } else {
      if (!token.empty()) {
        TRY(at(value.place(), check_launch_token(token)));
        variable.add_tokens(static_cast<uint32_t>(filled.size()));
      }
      filled += rest.substr(0, length);
    }
    rest.remove_prefix(length);
  }
  return variable;
}

Strings launch_tokens(const v1::Variable& variable) {
  Strings names;
  for (const uint32_t offset : variable.tokens())
    names.push_back(name_in(token_at(std::string_view(variable.value()).substr(offset))));
  return names;
}

v1::Variable fill_launch_tokens(v1::Variable variable, const std::map<std::string, std::string>& values) {
  const Strings names = launch_tokens(variable);
  for (int index = variable.tokens_size() - 1; index >= 0; --index) {
    const std::string& value = values.at(names[index]);
    variable.mutable_value()->replace(variable.tokens(index), kLaunch.size() + names[index].size() + 1, value);
    if (value.starts_with('$')) variable.set_expand(true);
  }
  variable.clear_tokens();
  return variable;
}

}  // namespace sparkd::core
