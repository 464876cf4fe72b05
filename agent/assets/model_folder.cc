#include "agent/assets/model_folder.h"

#include <unistd.h>

#include <set>

#include "core/assets/asset.h"

namespace sparkd::agent {
namespace {

constexpr const char* kScratch = ".sparkd-";

Path part_of(const Path& path) {
  const Path part = path.lexically_relative(core::folder_around(path));
  return part == "." ? Path() : part;
}

}  // namespace

ModelFolder::ModelFolder(const Path& path, Ledgers& ledgers)
    : Shelf(core::folder_around(path), ledgers.open(std::string(kSubject) + path.native())), part_(part_of(path)) {}

core::Strings ModelFolder::own_paths() const {
  core::Strings paths;
  if (part_.extension() == ".gguf") {
    if (!tree.status(part_)) return {};
    paths = core::parts_of(part_);
    for (const std::string& name : platform::list_folder(tree.root() / part_.parent_path())) {
      if (core::contains(core::lower(name), "mmproj")) paths.push_back(part_.parent_path() / name);
    }
    return paths;
  }
  for (const std::string& path : tree.files(part_, core::kMostFiles)) paths.push_back(part_ / path);
  std::erase_if(paths, [](const std::string& it) {
    return it.starts_with(".git/") || it.starts_with(".cache/") || it.starts_with(kScratch);
  });
  return paths;
}

v1::Manifest ModelFolder::copies() const {
  v1::Manifest manifest;
  ledger->look([&](const v1::Ledger& it) { *manifest.mutable_files() = it.copies(); });
  return manifest;
}

Result<v1::Holding> ModelFolder::describe() {
  v1::Holding holding;
  const core::Strings paths = own_paths();
  if (paths.size() > core::kMostFiles)
    return fail(fmt::format("it has more than the limit of {} files", core::kMostFiles), "copy it yourself",
                tree.root());
  if (paths.empty()) return holding;
  holding.set_copy(ledger->look([](const v1::Ledger& it) { return it.made(); }));
  if (holding.copy()) {
    *holding.mutable_manifest() = copies();
    holding.set_whole(std::ranges::all_of(holding.manifest().files(),
                                          [&](const v1::File& it) { return tree.status(it.path()).has_value(); }));
    return holding;
  }
  for (const std::string& path : paths) {
    if (tree.leads_out(path))
      return fail("it has a link that leads out of it", "put the file itself there, or copy the folder yourself",
                  tree.root() / path);
    const std::optional<struct stat> info = tree.status(path);
    if (!info || !S_ISREG(info->st_mode)) continue;
    v1::File& file = *holding.mutable_manifest()->add_files();
    file.set_path(path);
    file.set_size(info->st_size);
    file.set_hash(ledger->hash_of(*info));
    file.set_loose(true);
  }
  holding.set_whole(true);
  return holding;
}

Result<Verdict> ModelFolder::check(const v1::Manifest& /*manifest*/, const v1::File& file, const Reading& reading) {
  const platform::Fd found = tree.open(file.path());
  if (!found) return Verdict::kAbsent;
  const bool editable = core::is_editable(file.path(), size_of(found));
  const std::string written = ledger->look([&](const v1::Ledger& it) {
    const auto copy = std::ranges::find(it.copies(), file.path(), &v1::File::path);
    return copy != it.copies().end() ? copy->hash() : "";
  });
  if (written.empty()) {
    if (size_of(found) == file.size()) return Verdict::kWhole;
    if (editable) return Verdict::kEdited;
    return fail(fmt::format("this file has {} bytes here, and {} on another node", size_of(found), file.size()),
                "delete the one that is wrong, and it is copied", tree.root() / file.path());
  }
  const std::string hash = hash_of(found, "", reading);
  if (hash == file.hash()) return Verdict::kWhole;
  if (hash == written) return Verdict::kAbsent;  // The original has changed.
  return editable ? Verdict::kEdited : Verdict::kDamaged;
}

Shelf::Landing ModelFolder::landing(const v1::Manifest& /*manifest*/, const v1::File& file) const {
  return {kScratch + file.hash() + ".incomplete", kScratch + file.hash() + ".lock", file.path()};
}

void ModelFolder::begin(const v1::Manifest& /*manifest*/, const core::Files& /*wanted*/, const core::Files& missing) {
  const bool empty = own_paths().empty();
  ledger->change([&](v1::Ledger& it) {
    if (empty) it.clear_copies();
    it.set_made(it.made() || empty);
    for (const v1::File& file : missing) {
      if (std::ranges::count(it.copies(), file.path(), &v1::File::path) == 0) *it.add_copies() = file;
    }
  });
}

Result<> ModelFolder::land(const v1::Manifest& manifest, const v1::File& file) {
  ledger->change([&](v1::Ledger& it) {
    const auto copy = std::ranges::find(*it.mutable_copies(), file.path(), &v1::File::path);
    if (copy != it.mutable_copies()->end()) *copy = file;
  });
  return tree.remove(landing(manifest, file).lock);
}

Result<> ModelFolder::remove(Path path) const {
  do {
    TRY(tree.remove(path));
    path = path.parent_path();
  } while (!path.empty() && tree.files(path, 0).empty());
  return {};
}

// An engine reads every shard that it finds, so a copy goes when its original has gone.
Result<> ModelFolder::finish(const v1::Manifest& /*manifest*/, const core::Files& wanted, bool /*refreshed*/) {
  std::set<std::string> paths;
  for (const v1::File& file : wanted) paths.insert(file.path());
  v1::Manifest kept;
  for (const v1::Manifest all = copies(); const v1::File& file : all.files()) {
    if (paths.contains(file.path())) {
      *kept.add_files() = file;
    } else if (const platform::Fd found = tree.open(file.path()); found && hash_of(found, "", {}) == file.hash()) {
      TRY(remove(file.path()));
    }
  }
  ledger->change([&](v1::Ledger& it) { *it.mutable_copies() = kept.files(); });
  return {};
}

Result<> ModelFolder::remove_copies() {
  for (const v1::Manifest all = copies(); const v1::File& file : all.files()) {
    const Landing scratch = landing(all, file);
    for (const Path& path : {scratch.final, scratch.partial, scratch.lock}) TRY(remove(path));
  }
  if (ledger->look([](const v1::Ledger& it) { return it.made(); })) ::rmdir(tree.root().c_str());
  ledger->forget();
  return {};
}

}  // namespace sparkd::agent
