#include "agent/host/models.h"

#include <re2/re2.h>

#include "core/shell/scan.h"
#include "core/text.h"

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

// Sorted, so that the first part of a split file comes first.
core::Strings gguf_files(const Path& snapshot, bool projectors) {
  core::Strings files;
  std::error_code code;
  for (std::filesystem::recursive_directory_iterator it(snapshot, code), end; !code && it != end; it.increment(code)) {
    const std::string name = core::lower(it->path().filename().native());
    if (name.ends_with(".gguf") && core::contains(name, "mmproj") == projectors && platform::exists(it->path())) {
      files.push_back(it->path().lexically_relative(snapshot));
    }
  }
  std::ranges::sort(files);
  return files;
}

// A file that has `part` as a whole beats one that only contains it, as BF16 contains F16.
std::string pick(const core::Strings& files, const std::string& part) {
  const RE2 whole(fmt::format("(?i)(^|[-./]){}($|[-./])", RE2::QuoteMeta(part)));
  auto found = std::ranges::find_if(files, [&](const std::string& it) { return RE2::PartialMatch(it, whole); });
  if (found == files.end())
    found = std::ranges::find_if(
        files, [&](const std::string& it) { return core::contains(core::lower(it), core::lower(part)); });
  return found != files.end() ? *found : "";
}

std::string pick_or_prefer(const core::Strings& files, const std::string& wanted, const core::Strings& preferred) {
  for (const std::string& part : wanted.empty() ? preferred : core::Strings{wanted}) {
    if (std::string file = pick(files, part); !file.empty()) return file;
  }
  return "";
}

}  // namespace

std::optional<CachedModel> find_model(const Path& cache, const v1::Model& model) {
  const Path repository = Path("hub") / ("models--" + core::replace_all(model.repository(), "/", "--"));
  CachedModel found{find_commit(cache / repository, model.revision())};
  if (found.commit.empty()) return std::nullopt;
  found.snapshot = repository / "snapshots" / found.commit;
  if (!model.gguf()) return found;

  const std::string file =
      pick_or_prefer(gguf_files(cache / found.snapshot, false), model.quantization(), {"Q4_K_M", "gguf"});
  const std::string projector =
      pick_or_prefer(gguf_files(cache / found.snapshot, true), model.projector(), {"F16", "BF16", "F32", "gguf"});
  if (file.empty() || (projector.empty() && !model.projector().empty())) return std::nullopt;
  found.file = found.snapshot / file;
  if (!projector.empty()) found.projector = found.snapshot / projector;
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
