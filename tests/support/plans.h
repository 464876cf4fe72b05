#pragma once

#include <map>
#include <string>

#include "core/plan/planner.h"
#include "core/plan/resolve.h"
#include "tests/support/results.h"

namespace sparkd::test {

// Builds what the client would send.
struct Request {
  explicit Request(const std::string& recipe) { based_on(recipe, "r.yaml"); }

  Request& based_on(const std::string& recipe, const std::string& source = "base.yaml") {
    v1::Document& document = *bundle.add_recipe();
    document.set_source(source);
    document.set_text(recipe);
    return *this;
  }

  Request& set(const std::string& key, const std::string& value) {
    v1::Setting& setting = *options().add_overrides();
    setting.set_key(key);
    setting.set_value(value);
    return *this;
  }
  Request& env(const std::string& name, const std::string& value) {
    v1::Variable& variable = *options().add_env();
    variable.set_name(name);
    variable.set_value(value);
    return *this;
  }
  Request& args(const core::Strings& words) {
    for (const std::string& word : words) options().add_args(word);
    return *this;
  }
  v1::RunOptions& options() { return *bundle.mutable_options(); }

  Result<core::Resolved> resolve() const { return core::resolve(bundle, tuned, node); }
  core::Strings warnings() const { return must(resolve()).warnings; }
  std::string error() const { return error_of(resolve()); }
  std::string command() const { return launch().command(); }
  v1::Launch launch() const { return must(resolve()).launch; }
  // Plans the launch on ideal Sparks.
  v1::Plan plan() const {
    const v1::Launch resolved = launch();
    return must(core::plan_attempt(resolved, core::ideal_sparks(resolved.node_count()),
                                   {"demo", "g", core::first_master_port(resolved), "the-token"}));
  }

  v1::Bundle bundle;
  std::vector<v1::Blob> tuned;
  v1::Inventory node = core::ideal_sparks(1).front().inventory;
};

inline core::Environment environment_of(const v1::RankPlan& rank) {
  core::Environment env;
  for (const v1::Variable& variable : rank.spec().env()) env[variable.name()] = variable.value();
  for (const v1::Variable& variable : rank.release().env()) env[variable.name()] = variable.value();
  return env;
}

}  // namespace sparkd::test
