#include "agent/assets/cached_model.h"

#include "core/assets/asset.h"
#include "core/assets/selection.h"
#include "core/shell/scan.h"
#include "platform/confined_dir.h"

namespace sparkd::agent {
namespace {

// A download by commit writes no ref, so a lone snapshot stands for the main branch.
std::string find_commit(const Path& repository, const std::string& revision) {
  const core::Strings snapshots = platform::list_folder(repository / "snapshots");
  for (const std::string& commit :
       {revision, platform::read_attribute(repository / "refs" / (revision.empty() ? "main" : revision))}) {
    if (core::has(snapshots, commit)) return commit;
  }
  return revision.empty() && snapshots.size() == 1 ? snapshots.front() : "";
}

}  // namespace

std::optional<CachedModel> find_model(const Path& cache, const v1::Model& model) {
  const Path repository = Path("hub") / core::cache_folder_of(model.repository());
  CachedModel found{find_commit(cache / repository, model.revision())};
  if (found.commit.empty()) return std::nullopt;
  found.snapshot = repository / "snapshots" / found.commit;
  if (!model.gguf() && (model.required() || !model.served())) return found;

  core::Strings paths = platform::ConfinedDir(cache / found.snapshot).files("", core::kMaxFiles);
  std::erase_if(paths, [&](const std::string& it) { return !platform::exists(cache / found.snapshot / it); });
  if (!model.gguf()) {
    // The engine can complete a snapshot that it is given by name, and not one that it is given by its path.
    v1::Manifest present;
    for (const std::string& path : paths) present.add_files()->set_path(path);
    return core::looks_complete(present) ? std::optional(found) : std::nullopt;
  }
  const auto [file, projector, draft] = core::choose_gguf(paths, model);
  if (file.empty() || (projector.empty() && !model.projector().empty())) return std::nullopt;
  found.file = found.snapshot / file;
  if (!projector.empty()) found.projector = found.snapshot / projector;
  if (!draft.empty()) found.draft = found.snapshot / draft;
  return found;
}

std::string download_command(const v1::Model& model) {
  core::Strings words{"hf", "download", model.repository()};
  if (!model.revision().empty()) words.insert(words.end(), {"--revision", model.revision()});
  core::Strings wanted(model.allow_patterns().begin(), model.allow_patterns().end());
  if (wanted.empty() && !model.quantization().empty()) wanted = {"*" + model.quantization() + "*", "*mmproj*"};
  for (const std::string& pattern : wanted) words.insert(words.end(), {"--include", pattern});
  for (const std::string& pattern : model.ignore_patterns()) words.insert(words.end(), {"--exclude", pattern});
  for (std::string& word : words) word = core::shell_quote(word);
  return core::join(words, " ");
}

}  // namespace sparkd::agent
