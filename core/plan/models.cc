#include "core/plan/models.h"

#include <re2/re2.h>

#include "core/recipe/sandbox.h"
#include "core/recipe/template.h"

namespace sparkd::core {
namespace {

bool is_within(const std::string& path, const std::string& folder) {
  return path == folder || path.starts_with(folder + "/");
}

// ORG/NAME, with :QUANTIZATION for a GGUF file.
std::optional<v1::Model> parse_repository(const std::string& text) {
  static const RE2 pattern(R"((\w[\w.-]*(?:/\w[\w.-]*)?)(?::([\w.-]+))?)");
  v1::Model model;
  if (text.ends_with(".gguf") ||
      !RE2::FullMatch(text, pattern, model.mutable_repository(), model.mutable_quantization()))
    return std::nullopt;
  model.set_gguf(!model.quantization().empty() || contains(lower(text), "gguf"));
  return model;
}

Result<> check_revision(const std::string& revision) {
  static const RE2 pattern(R"((\w[\w./+-]*)?)");
  if (RE2::FullMatch(revision, pattern) && !contains(revision, "..")) return {};
  return bad_input(fmt::format("`{}` is not a model's revision", revision), "give a commit, a branch or a tag");
}

// A snapshot's files are links into the folder above, and a GGUF file's parts lie beside it.
std::string folder_to_mount(const std::string& path) {
  const size_t end = contains(path, "/models--") && contains(path, "/snapshots/") ? path.rfind("/snapshots/")
                     : path.ends_with(".gguf")                                    ? path.rfind('/')
                                                                                  : path.size();
  return path.substr(0, end > 1 ? end : path.size());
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
    mount.set_source(folder_to_mount(path));
    mount.set_target(inside(mount.source()));
    launch.set_model_folder(path);
  }
}

Result<> place_served_model(Draft& draft) {
  const auto is_path = [](const std::string& it) { return it.starts_with('/') || it.starts_with("~/"); };
  const bool has_folder = !draft.recipe.model_folder.empty() && !draft.settings.from_user("model");
  const std::string named = has_folder ? draft.recipe.model_folder : draft.settings.text("model");
  const std::optional<Word> word = draft.engine.model_word(draft.command);
  const std::string spoken = word && word->literal ? word->value : "";
  if (is_path(named) || is_path(spoken)) place_folder(draft.launch, is_path(named) ? named : spoken, is_path(named));

  std::optional<v1::Model> model = parse_repository(spoken.starts_with(named + ":") || named.empty() ? spoken : named);
  if (!model || !draft.engine.traits.uses_hub) return {};
  model->set_served(true);
  const std::optional<std::string> written = draft.read("model_revision");
  model->set_revision(written ? *written : draft.settings.text("model_revision"));
  if (model->revision().starts_with('$') || model->revision() == "main") model->clear_revision();
  TRY(check_revision(model->revision()));
  // Without a flag for it, only the snapshot's own path can pin the model.
  model->set_required(!model->revision().empty() && draft.engine.traits.options.find("model_revision") == nullptr);
  *draft.launch.add_models() = *model;
  return {};
}

}  // namespace

Result<> place_models(Draft& draft) {
  TRY(place_served_model(draft));
  auto& models = *draft.launch.mutable_models();
  for (const v1::Model& entry : draft.recipe.more_models) {
    const auto filled = [&](const std::string& text) {
      return fill_known(text, draft.settings.texts(), &draft.settings.used);
    };
    const std::optional<v1::Model> named = parse_repository(filled(entry.repository()));
    if (!named) {
      draft.warnings.push_back(fmt::format("{}: `{}` in `distribution_config` is not a repository, and has no effect",
                                           draft.recipe.source, entry.repository()));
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
  return {};
}

}  // namespace sparkd::core
