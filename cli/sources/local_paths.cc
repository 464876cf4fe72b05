#include "cli/sources/local_paths.h"

#include "cli/input/user_files.h"
#include "core/engine/registry.h"
#include "core/plan/question.h"

namespace sparkd::cli {
namespace {

const core::Engine& engine_of_launch(const v1::Launch& launch) {
  return *core::find_engine(launch.engine()).value_or(&core::generic());
}

// The rank's working folder is not known here, so any mount counts whose target ends as the path begins.
bool is_mounted(const v1::Launch& launch, const std::string& name) {
  std::string leading;
  for (const Path& part : Path(name).lexically_normal()) {
    leading += "/" + part.native();
    const auto supplies = [&](const v1::Mount& it) {
      return (Path(it.target()) / "").native().ends_with(leading + "/");
    };
    if (std::ranges::any_of(launch.sandbox().mounts(), supplies)) return true;
  }
  return false;
}

bool is_typed(const RecipeFile* recipe, const v1::RunOptions& options) {
  return recipe == nullptr || !options.script().empty() ||
         std::ranges::count(options.overrides(), "model", &v1::Setting::key) > 0;
}

// A path that the user has typed starts at the current folder. A recipe from elsewhere reaches no file of the user's.
std::vector<Path> folders_for_model(const RecipeFile* recipe, const v1::RunOptions& options, bool surely_a_path) {
  if (is_typed(recipe, options)) return {"."};
  if (recipe->registry || recipe->file.empty()) return {};
  std::vector<Path> folders{recipe->file.parent_path()};
  if (surely_a_path) folders.emplace_back(".");
  return folders;
}

}  // namespace

bool anchor_model(const v1::Launch& launch, const RecipeFile* recipe, v1::Bundle& bundle) {
  v1::RunOptions& options = *bundle.mutable_options();
  const bool typed = is_typed(recipe, options);
  const core::Engine& engine = engine_of_launch(launch);
  const std::optional<std::string> name = core::model_from_working_folder(engine, launch);
  if (!name || is_mounted(launch, *name)) return false;
  // Like the engines, this takes ORG/NAME for a folder if a model is there.
  const bool surely_a_path = core::is_relative_model(engine, *name) || name->ends_with(".gguf");
  for (const Path& folder : folders_for_model(recipe, options, surely_a_path)) {
    if (!platform::exists(surely_a_path ? folder / *name : folder / *name / "config.json")) continue;
    // The file itself may be a link whose name matters, as in a snapshot of the Hub's cache.
    std::error_code ignored;
    const Path found = std::filesystem::absolute(folder / *name, ignored);
    const Path path = platform::is_folder(found)
                          ? std::filesystem::weakly_canonical(found, ignored)
                          : std::filesystem::weakly_canonical(found.parent_path(), ignored) / found.filename();
    const auto set = [&](const char* key, const std::string& value) {
      v1::Setting& setting = *options.add_overrides();
      setting.set_key(key);
      setting.set_value(value);
      if (!typed) *bundle.mutable_origin()->add_choices() = setting;
    };
    set("model", original_path(path));
    // The Python engines serve a model under the name by which it was given.
    const Result<core::Command> command = engine.parse(launch.command());
    if (!engine.traits.python_package.empty() && command && !command->has(engine.flag_for("served_model_name")) &&
        !core::contains(*name, " "))
      set("served_model_name", *name);
    return true;
  }
  return false;
}

v1::RunOptions without_anchor(const v1::Bundle& bundle) {
  v1::RunOptions options = bundle.options();
  options.clear_overrides();
  for (const v1::Setting& setting : bundle.options().overrides()) {
    const auto is_it = [&](const v1::Setting& it) {
      return it.key() == setting.key() && it.value() == setting.value();
    };
    if (std::ranges::none_of(bundle.origin().choices(), is_it)) *options.add_overrides() = setting;
  }
  return options;
}

core::Strings warn_of_paths(const v1::Launch& launch) {
  core::Strings warnings;
  const core::Engine& engine = engine_of_launch(launch);
  if (const auto name = core::model_from_working_folder(engine, launch);
      name && core::is_relative_model(engine, *name) && !is_mounted(launch, *name))
    warnings.push_back(fmt::format(
        "the model {} is a relative path that was not found here, so the rank's own working folder must have it; for a "
        "folder on the nodes, pass -o model=/PATH",
        *name));
  for (const v1::Mount& mount : launch.sandbox().mounts()) {
    const std::string home = core::home_in(mount);
    if (home.empty() || reads_copies() || core::is_scratch(mount) || platform::exists(home) ||
        launch.model_folder().starts_with(mount.source()))
      continue;
    warnings.push_back(
        fmt::format("{} is mounted, but this machine has no home folder {}, and a node without it refuses the start; "
                    "mount your own with -v {}",
                    mount.source(), home, core::shell_quote(core::from_own_home(mount))));
  }
  return warnings;
}

}  // namespace sparkd::cli
