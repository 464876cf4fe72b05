#include "core/plan/resolve.h"

#include <algorithm>
#include <map>

#include "core/plan/compose.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

using Variables = std::map<std::string, v1::Variable>;

Result<Variables> merge_variables(const Recipe& recipe, const v1::RunOptions& options) {
  Variables variables;
  for (const auto& [name, value] : recipe.env) {
    v1::Variable& variable = variables[name];
    variable.set_name(name);
    variable.set_value(value);
    variable.set_expand(contains(value, "$"));
  }
  for (const v1::Variable& variable : options.env()) variables[variable.name()] = variable;
  for (const auto& [name, variable] : variables) {
    if (!is_variable_name(name) || contains(variable.value(), {"\0", 1}) || variable.value().size() > kLongestCommand) {
      return bad_input(fmt::format("`{}` cannot be set as a variable", name),
                       "use letters, digits and underscores in its name, and keep its value under 120 KiB");
    }
  }
  return variables;
}

Result<v1::Sandbox> merge_sandbox(const Recipe& recipe, const v1::RunOptions& options, Strings& warnings) {
  v1::Sandbox sandbox = recipe.sandbox;
  if (options.has_executor()) sandbox.set_executor(options.executor());
  if (!options.image().empty()) sandbox.set_image(options.image());
  for (const std::string& volume : options.volumes()) {
    const v1::Mount mount = TRY(at("-v", parse_mount(volume)));
    auto& mounts = *sandbox.mutable_mounts();
    const auto replaced = std::ranges::find(mounts, mount.target(), &v1::Mount::target);
    *(replaced != mounts.end() ? &*replaced : mounts.Add()) = mount;
  }
  if (sandbox.executor() == v1::LOCAL) {
    if (!sandbox.mounts().empty()) warnings.emplace_back("mounts have no effect with the local executor");
    sandbox.clear_mounts();
    sandbox.clear_image();
  } else if (sandbox.image().empty()) {
    return bad_input("the recipe names no `container`",
                     "add the image's name, or pass --image IMAGE or --executor local", recipe.source);
  } else if (sandbox.image().find_first_of(" \t\n?#%\\") != std::string::npos || contains(sandbox.image(), "..")) {
    return bad_input(fmt::format("`{}` is not the name of an image", sandbox.image()),
                     "write it like vllm/vllm-openai:latest", recipe.source);
  }
  return sandbox;
}

}  // namespace

Result<Resolved> resolve(const v1::Bundle& bundle, const std::vector<v1::Blob>& tuned) {
  const Recipe recipe = TRY(parse_recipe(bundle.recipe(), bundle.source()));
  const v1::RunOptions& options = bundle.options();
  Resolved resolved{{}, recipe.warnings};
  v1::Launch& launch = resolved.launch;

  Environment env;
  for (const auto& [name, variable] : TRY(merge_variables(recipe, options))) {
    env[name] = variable.value();
    *launch.add_env() = variable;
  }
  const Composed composed = TRY(compose(recipe, options, env, resolved.warnings));
  launch.set_engine(composed.engine);
  launch.set_model(composed.model);
  launch.set_command(composed.command);
  launch.set_host(composed.host == "0.0.0.0" || composed.host == "::" ? "" : composed.host);
  launch.set_port(composed.port);
  launch.set_master_port(composed.master_port);
  launch.set_node_count(composed.node_count);
  *launch.mutable_sandbox() = TRY(merge_sandbox(recipe, options, resolved.warnings));
  *launch.mutable_pinned_nodes() = options.nodes();
  *launch.mutable_mods() = bundle.mods();

  const std::string tuned_variable = TRY(find_engine(composed.engine))->tuned_variable();
  if (!env.contains(tuned_variable)) {
    launch.mutable_tuned()->Assign(tuned.begin(), tuned.end());
  } else if (!tuned.empty()) {
    resolved.warnings.push_back(
        fmt::format("the recipe sets its own {}, so the files from `sparkd tuned add` are not used", tuned_variable));
  }
  return resolved;
}

}  // namespace sparkd::core
