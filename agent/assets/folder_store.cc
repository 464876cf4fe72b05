#include "agent/assets/folder_store.h"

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

platform::ConfinedDir tree_around(const Path& path) {
  const Path cache = core::cache_around(path);
  return platform::ConfinedDir(core::folder_around(path), cache.empty() ? Path() : cache / "blobs");
}

}  // namespace

FolderStore::FolderStore(const Path& path, HashCaches& hash_caches)
    : ModelStore(tree_around(path), hash_caches.open(std::string(kSubject) + path.native())), part_(part_of(path)) {}

core::Strings FolderStore::own_paths() const {
  core::Strings paths;
  if (part_.extension() == ".gguf") {
    if (!tree.status(part_)) return {};
    paths = core::parts_of(part_);
    for (const std::string& name : platform::list_folder(tree.root() / part_.parent_path())) {
      if (core::contains(core::lower(name), "mmproj")) paths.push_back(part_.parent_path() / name);
    }
    return paths;
  }
  for (const std::string& path : tree.files(part_, core::kMaxFiles)) paths.push_back(part_ / path);
  std::erase_if(paths, [](const std::string& it) {
    return it.starts_with(".git/") || it.starts_with(".cache/") || it.starts_with(kScratch);
  });
  return paths;
}

// A copy that was modified later is the user's. A copy with no recorded time was made just before a crash.
bool FolderStore::is_ours(const v1::File& copy) const {
  const std::optional<struct stat> info = tree.status(copy.path());
  if (!info) return true;
  return copy.written_ns() == 0 ? std::cmp_equal(info->st_size, copy.size())
                                : nanoseconds_of(info->st_mtim) == copy.written_ns();
}

v1::Manifest FolderStore::copies() const {
  v1::Manifest manifest;
  for (const v1::File& copy : hashes->read([](const v1::HashCacheFile& it) { return it.copies(); })) {
    if (is_ours(copy)) *manifest.add_files() = copy;
  }
  return manifest;
}

core::Strings FolderStore::users_weights() const {
  const v1::Manifest ours = copies();
  core::Strings paths = own_paths();
  std::erase_if(paths, [&](const std::string& it) {
    return !is_loaded(it) || std::ranges::count(ours.files(), it, &v1::File::path) > 0;
  });
  return paths;
}

bool FolderStore::is_loaded(const Path& path) const {
  return core::is_main_weights(path) && (part_.extension() == ".gguf" || path.parent_path() == part_);
}

Result<v1::LocalAsset> FolderStore::describe() {
  v1::LocalAsset local;
  const core::Strings paths = own_paths();
  if (paths.size() > core::kMaxFiles)
    return fail(fmt::format("it has more than the limit of {} files", core::kMaxFiles), "copy it yourself",
                tree.root());
  if (paths.empty()) return local;
  local.set_copy(hashes->read([](const v1::HashCacheFile& it) { return it.made(); }) && users_weights().empty());
  // A copy has the hashes that it should have, and lists what has yet to arrive.
  v1::Manifest& manifest = *local.mutable_manifest() = local.copy() ? copies() : v1::Manifest();
  const bool arrived =
      std::ranges::all_of(manifest.files(), [&](const v1::File& it) { return core::has(paths, it.path()); });
  for (const std::string& path : paths) {
    if (local.copy() && std::ranges::count(manifest.files(), path, &v1::File::path) > 0) continue;
    if (tree.escapes_root(path))
      return fail("it has a link that leads out of it", "put the file itself there, or copy the folder yourself",
                  tree.root() / path);
    const std::optional<struct stat> info = tree.status(path);
    if (!info || !S_ISREG(info->st_mode)) continue;
    v1::File& file = *manifest.add_files();
    file.set_path(path);
    file.set_size(info->st_size);
    file.set_hash(hashes->hash_of(*info));
    file.set_loose(true);
  }
  local.set_whole(arrived && core::looks_complete(manifest));
  return local;
}

Result<FileState> FolderStore::check(const v1::Manifest& /*manifest*/, const v1::File& file,
                                     const ReadContext& progress) {
  const platform::Fd found = tree.open(file.path());
  if (!found) return FileState::kAbsent;
  const v1::File copy = hashes->read([&](const v1::HashCacheFile& it) {
    const auto known = std::ranges::find(it.copies(), file.path(), &v1::File::path);
    return known != it.copies().end() ? *known : v1::File();
  });
  if (copy.has_size() && is_ours(copy)) {
    const std::string hash = hash_of(found, "", progress);
    if (hash == file.hash()) return FileState::kWhole;
    if (hash == copy.hash()) return FileState::kAbsent;  // The original has changed.
    if (copy.written_ns() != 0) return FileState::kDamaged;
  }
  if (size_of(found) == file.size() && (file.hash().empty() || hash_of(found, "", progress) == file.hash()))
    return FileState::kWhole;
  if (!is_loaded(file.path())) return FileState::kEdited;
  return fail("this file differs from the one of the same name on another node",
              "delete the one that is wrong, and it is copied; or pass --no-fetch", tree.root() / file.path());
}

Result<core::Files> FolderStore::select(const v1::Manifest& manifest) const {
  const auto lacks = [&](const v1::File& it) { return is_loaded(it.path()) && !tree.status(it.path()); };
  for (const std::string& path : std::ranges::any_of(manifest.files(), lacks) ? users_weights() : core::Strings()) {
    if (std::ranges::count(manifest.files(), path, &v1::File::path) == 0)
      return fail("another node has other weights than this file in the folder",
                  "delete the folder that is wrong, and it is copied; or pass --no-fetch", tree.root() / path);
  }
  return core::Files(manifest.files().begin(), manifest.files().end());
}

ModelStore::StagingPaths FolderStore::staging(const v1::Manifest& /*manifest*/, const v1::File& file) const {
  return {kScratch + file.hash() + ".incomplete", kScratch + file.hash() + ".lock", file.path()};
}

void FolderStore::begin(const v1::Manifest& /*manifest*/, const core::Files& /*wanted*/, const core::Files& missing) {
  const bool empty = own_paths().empty();
  hashes->update([&](v1::HashCacheFile& it) {
    if (empty) it.clear_copies();
    it.set_made(it.made() || empty);
    for (const v1::File& file : missing) {
      const auto copy = std::ranges::find(*it.mutable_copies(), file.path(), &v1::File::path);
      if (!tree.status(file.path()))
        ((copy != it.mutable_copies()->end() ? *copy : *it.add_copies()) = file).clear_written_ns();
    }
  });
}

Result<> FolderStore::install(const v1::Manifest& manifest, const v1::File& file) {
  hashes->update([&](v1::HashCacheFile& it) {
    const auto copy = std::ranges::find(*it.mutable_copies(), file.path(), &v1::File::path);
    if (copy != it.mutable_copies()->end())
      (*copy = file).set_written_ns(nanoseconds_of(status_of(tree.open(file.path())).st_mtim));
  });
  return tree.remove(staging(manifest, file).lock);
}

Result<> FolderStore::remove(Path path) const {
  do {
    TRY(tree.remove(path));
    path = path.parent_path();
  } while (!path.empty() && tree.files(path, 0).empty());
  return {};
}

// An engine reads every shard that it finds, so a copy goes when its original has gone.
Result<> FolderStore::finish(const v1::Manifest& manifest, const core::Files& wanted, bool /*refreshed*/) {
  if (!core::looks_complete(manifest)) return {};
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
  hashes->update([&](v1::HashCacheFile& it) { *it.mutable_copies() = kept.files(); });
  return {};
}

Result<> FolderStore::remove_copies() {
  for (const v1::Manifest all = copies(); const v1::File& file : all.files()) {
    const StagingPaths scratch = staging(all, file);
    for (const Path& path : {scratch.partial, scratch.lock}) TRY(remove(path));
    if (file.written_ns() != 0 || hash_of(tree.open(file.path()), "", {}) == file.hash()) TRY(remove(file.path()));
  }
  if (hashes->read([](const v1::HashCacheFile& it) { return it.made(); })) ::rmdir(tree.root().c_str());
  hashes->erase();
  return {};
}

}  // namespace sparkd::agent
