#include "core/plan/stored_secrets.h"

#include <set>

#include <re2/re2.h>

#include "core/model/secrets.h"
#include "core/plan/variables.h"

namespace sparkd::core {
namespace {

constexpr const char* kAlwaysGiven = "HF_TOKEN";

// Returns NAME if the whole value is $NAME, ${NAME} or ${NAME:-DEFAULT}.
std::string sole_reference(const v1::Variable& variable) {
  static const RE2 whole(R"(\$(\w+)|\$\{(\w+)(?::?-[^}]*)?\})");
  std::string plain;
  std::string braced;
  return variable.expand() && RE2::FullMatch(variable.value(), whole, &plain, &braced) ? plain + braced : "";
}

}  // namespace

std::string scripts_of(const v1::Launch& launch) {
  Strings scripts(launch.prelude().begin(), launch.prelude().end());
  scripts.push_back(launch.command());
  for (const v1::Step& step : launch.after()) scripts.push_back(step.text());
  return join(scripts, "\n");
}

v1::Launch with_secrets(v1::Launch launch, const Environment& secrets) {
  std::set<std::string> named{kAlwaysGiven};
  const auto note = [&](const std::string& text) {
    std::ranges::copy(variables_in(text), std::inserter(named, named.end()));
  };
  note(scripts_of(launch));
  Environment added;
  for (v1::Variable& variable : *launch.mutable_env()) {
    const std::string sole = sole_reference(variable);
    if (secrets.contains(sole) && (sole == variable.name() || !has_variable(launch, sole))) {
      variable.set_value(secrets.at(sole));
      variable.set_expand(false);
      variable.set_secret(true);
    } else if (variable.expand()) {
      note(variable.value());
      // A variable may name its own secret, as in `KEY: Bearer $KEY`. The secret then goes first, under another name.
      const std::string& name = variable.name();
      if (!secrets.contains(name) || !variable.tokens().empty() || !has(variables_in(variable.value()), name)) continue;
      added["SPARKD_SECRET_" + name] = secrets.at(name);
      RE2::GlobalReplace(variable.mutable_value(), R"((\$\{?))" + name + R"(\b)", R"(\1SPARKD_SECRET_)" + name);
    }
  }
  for (const std::string& name : named) {
    if (secrets.contains(name) && !has_variable(launch, name)) added[name] = secrets.at(name);
  }
  for (const auto& [name, value] : added) (*launch.add_env() = make_variable(name, value)).set_secret(true);
  return launch;
}

bool names_secret(const v1::Launch& launch, const std::string& name) {
  const auto names = [&](const v1::Variable& it) { return it.expand() && has(variables_in(it.value()), name); };
  return has(variables_in(scripts_of(launch)), name) || std::ranges::any_of(launch.env(), names);
}

Result<> check_demanded_secrets(const v1::Launch& launch, const Environment& secrets) {
  static const RE2 demand(R"(\$\{(\w+):\?run sparkd secret set)", RE2::Latin1);
  re2::StringPiece rest(launch.command());
  for (std::string name; RE2::FindAndConsume(&rest, demand, &name);) {
    if (!secrets.contains(name) && !has_variable(launch, name))
      return fail(fmt::format("the command needs the secret {}, which is not set", name),
                  fmt::format("run `sparkd secret set {}`", name));
  }
  return {};
}

Strings missing_secrets(const v1::Launch& launch, const Environment& secrets) {
  Strings warnings;
  for (const v1::Variable& variable : launch.env()) {
    const std::string name = sole_reference(variable);
    if (name.empty() || (!is_secret_variable(name) && !is_secret_variable(variable.name())) || secrets.contains(name) ||
        contains(variable.value(), "-") || (name != variable.name() && has_variable(launch, name)))
      continue;
    warnings.push_back(
        fmt::format("{0} names ${1}, which is no secret of the cluster; set it with `sparkd secret set {1}`",
                    variable.name(), name));
  }
  return warnings;
}

}  // namespace sparkd::core
