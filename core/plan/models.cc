#include "core/plan/models.h"

#include "core/assets/asset.h"
#include "core/engine/registry.h"
#include "core/plan/draft_models.h"
#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + "/");
}

void place_folder(v1::Launch& launch, std::string path, bool named_by_recipe) {
  while (path.size() > 1 && path.ends_with('/')) path.pop_back();
  v1::Sandbox& sandbox = *launch.mutable_sandbox();
  if (sandbox.executor() == v1::LOCAL) {
    if (named_by_recipe) launch.set_model_folder(path);
    return;
  }
  const auto inside = [](const std::string& it) { return it.starts_with('~') ? "/root" + it.substr(1) : it; };
  const v1::Mount* holder = nullptr;
  for (const v1::Mount& mount : sandbox.mounts()) {
    if (is_within(inside(path), mount.target()) &&
        (holder == nullptr || mount.target().size() > holder->target().size()))
      holder = &mount;
  }
  if (holder != nullptr) {
    if (!is_volume(*holder)) launch.set_model_folder(holder->source() + inside(path).substr(holder->target().size()));
  } else if (named_by_recipe && !is_within(inside(path), kModelCacheForRoot) && !is_within(path, kModelCacheForAll)) {
    v1::Mount& mount = *sandbox.add_mounts();
    mount.set_source(cache_around(path).empty() ? folder_around(path) : cache_around(path));
    mount.set_target(inside(mount.source()));
    launch.set_model_folder(path);
  }
}

Result<> place_served_model(LaunchBuilder& builder) {
  const auto is_path = [](const std::string& it) { return it.starts_with('/') || it.starts_with("~/"); };
  const bool has_folder = !builder.recipe.model_folder.empty() && !builder.settings.from_user("model");
  const std::string named = has_folder ? builder.recipe.model_folder : builder.settings.text("model");
  const std::optional<Word> word = served_model_word(builder);
  const std::string spoken = word && word->literal ? word->value : "";
  if (is_path(named) || is_path(spoken)) place_folder(builder.launch, is_path(named) ? named : spoken, is_path(named));

  // The command may name a variant of the recipe's model, as with -FP8 or :Q4_K_M.
  std::optional<v1::Model> model = parse_repository(spoken.starts_with(named) ? spoken : named);
  if (!model || !builder.engine.traits.uses_hub) return {};
  model->set_served(true);
  const std::optional<std::string> written = builder.read("model_revision");
  model->set_revision(written ? *written : builder.settings.text("model_revision"));
  if (model->revision().starts_with('$') || model->revision() == "main") model->clear_revision();
  TRY(check_revision(model->revision()));
  // If the engine has no flag for a revision, only the snapshot's own path can pin the model.
  model->set_required(!model->revision().empty() && builder.engine.traits.options.find("model_revision") == nullptr);
  const std::string format =
      builder.command.value({"--load-format", "--loa[d-format]"}).value_or(Word{{}, "auto"}).value;
  model->set_unmanaged(builder.command.has({"--hf-file", "-hff"}) || format == "pt" || format == "npcache");
  // By default, vLLM takes Mistral's files if a repository has them.
  model->set_consolidated(format == "mistral" || (format == "auto" && builder.engine.traits.id.starts_with("vllm")));
  *builder.launch.add_models() = *model;
  return {};
}

// Returns whether the engine looks for models in the cache that the node gives it. A folder that is mounted in that
// cache's place becomes the cache.
bool reads_node_cache(const LaunchBuilder& builder) {
  const auto is_cache = [](const std::string& path, const char* below = "") {
    const auto is = [&](const std::string& it) { return path == it + below || path == it + below + "/"; };
    return is(kModelCacheForRoot) || is(kModelCacheForAll) || path.starts_with('$') || path.starts_with('~');
  };
  v1::Sandbox& sandbox = *builder.launch.mutable_sandbox();
  for (const v1::Mount& mount : sandbox.mounts()) {
    if (is_cache(mount.target(), "/hub") || (is_cache(mount.target()) && (is_volume(mount) || mount.read_only())))
      return false;
    if (is_cache(mount.target())) sandbox.set_model_cache(mount.source());
  }
  const auto moved = [&](const char* name, const char* below) {
    return builder.env.contains(name) && !is_cache(builder.env.at(name), below);
  };
  return !moved("HF_HOME", "") && !moved("HF_HUB_CACHE", "/hub") && !moved("HUGGINGFACE_HUB_CACHE", "/hub") &&
         !builder.env.contains("VLLM_USE_MODELSCOPE") && !builder.command.has({"--download-dir", "--dow[nload-dir]"});
}

}  // namespace

Result<> place_models(LaunchBuilder& builder, bool no_fetch) {
  TRY(place_served_model(builder));
  auto& models = *builder.launch.mutable_models();
  for (const v1::Model& entry : builder.recipe.more_models) {
    const auto filled = [&](const std::string& text) {
      return fill_known(text, builder.settings.texts(), &builder.settings.used);
    };
    const std::optional<v1::Model> named = parse_repository(filled(entry.repository()));
    if (!named) {
      builder.warnings.push_back(fmt::format("{}: `{}` in `distribution_config` is not a repository, and has no effect",
                                             builder.recipe.source, entry.repository()));
      continue;
    }
    v1::Model model = entry;
    model.MergeFrom(*named);
    model.set_revision(filled(entry.revision()));
    TRY(check_revision(model.revision()));
    const bool served = !models.empty() && models[0].served() && models[0].repository() == model.repository() &&
                        (model.revision().empty() || model.revision() == models[0].revision());
    if (served) {
      model.clear_ranks();
      models[0].MergeFrom(model);
    } else {
      *models.Add() = model;
    }
  }
  for (const v1::Model& model : find_draft_models(builder)) {
    const auto covers = [&](const v1::Model& it) {
      return it.repository() == model.repository() && (!model.gguf() || it.quantization() == model.quantization());
    };
    if (std::ranges::none_of(models, covers)) *models.Add() = model;
  }
  const bool managed = reads_node_cache(builder) && !no_fetch && builder.recipe.fetches_models;
  if (no_fetch) builder.launch.clear_model_folder();
  for (v1::Model& model : models) model.set_unmanaged(model.unmanaged() || !managed);
  return {};
}

Result<v1::Launch> with_model_commit(v1::Launch launch, const std::string& commit) {
  if (commit.empty() || served_model(launch) == nullptr) return launch;
  const Engine& engine = *TRY(find_engine(launch.engine()));
  v1::Model& model = *launch.mutable_models(0);
  Command command = TRY(engine.parse(launch.command()));
  if (engine.hides_revision(command, model)) return launch;
  model.set_revision(commit);
  if (!command.recognised() || !engine.word_for(command, model)) return launch;
  const Option* option = engine.traits.options.find("model_revision");
  if (option != nullptr && !model.gguf()) {
    command.set(option->flag, {commit});
    launch.set_command(command.text());
  } else {
    model.set_required(true);  // Only the snapshot's own path can pin the model.
  }
  return launch;
}

}  // namespace sparkd::core
