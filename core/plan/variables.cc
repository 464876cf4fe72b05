#include "core/plan/variables.h"

#include <re2/re2.h>

#include "core/model/secrets.h"

namespace sparkd::core {
namespace {

Strings names_in(const v1::Variable& variable) {
  return variable.expand() ? variables_in(variable.value()) : Strings();
}

}  // namespace

v1::Variable make_variable(const std::string& name, const std::string& value, bool expand) {
  v1::Variable variable;
  variable.set_name(name);
  variable.set_value(value);
  variable.set_expand(expand);
  return variable;
}

bool has_variable(const v1::Launch& launch, const std::string& name) {
  return std::ranges::count(launch.env(), name, &v1::Variable::name) > 0;
}

Strings variables_in(const std::string& text) {
  static const RE2 reference(R"(\$\{?([A-Za-z_]\w*))", RE2::Latin1);
  Strings names;
  re2::StringPiece rest(text);
  for (std::string name; RE2::FindAndConsume(&rest, reference, &name);) names.push_back(name);
  return names;
}

bool is_reserved_variable(const std::string& name) {
  static const RE2 reserved(
      "sparkd_.*|SPARKD_(DIR|MODS|OUTPUT|USER|STEP|MODEL_(PATH|COMMIT|FILE|PROJECTOR))|BASH(OPTS|PID|_[A-Z]+)?|E?UID|"
      "PPID|GROUPS|IFS|PS[0-4]|(OLD)?PWD|S?RANDOM|SECONDS|LINENO|SHLVL|SHELLOPTS|OPTIND|FUNCNAME|"
      "EPOCH(SECONDS|REALTIME)|_");
  return name != "BASH_ENV" && RE2::FullMatch(name, reserved);
}

void assign_variables(const std::map<std::string, v1::Variable>& variables, std::set<std::string> late,
                      v1::RankPlan& rank) {
  std::set<std::string> seen;
  for (const auto& [first, ignored] : variables) {
    // The walk is depth first. Each entry has the names that are still to be visited.
    std::vector<std::pair<std::string, Strings>> path{{"", {first}}};
    while (path.size() > 1 || !path.back().second.empty()) {
      if (Strings& left = path.back().second; !left.empty()) {
        const std::string name = left.back();
        left.pop_back();
        if (variables.contains(name) && seen.insert(name).second) path.emplace_back(name, names_in(variables.at(name)));
        continue;
      }
      const v1::Variable& variable = variables.at(path.back().first);
      path.pop_back();
      const auto is_late = [&](const std::string& name) { return late.contains(name); };
      if (variable.secret() || is_secret_variable(variable.name()) || std::ranges::any_of(names_in(variable), is_late))
        late.insert(variable.name());
      *(is_late(variable.name()) ? rank.mutable_release()->add_env() : rank.mutable_spec()->add_env()) = variable;
    }
  }
}

}  // namespace sparkd::core
