#include "agent/assets/garbage.h"

namespace sparkd::agent {
namespace {

constexpr size_t kMaxEntries = 1'000'000;

// Returns the targets of the links below the folder.
Paths targets_in(const platform::ConfinedDir& tree, const Path& folder) {
  Paths targets;
  for (const std::string& name : tree.files(folder, kMaxEntries)) {
    const Path link = folder / name;
    if (const Path target = tree.link_target(link); !target.empty())
      targets.insert((link.parent_path() / target).lexically_normal());
  }
  return targets;
}

// Adds the files of the cache's shared store that only the garbage links to.
void add_shared(const platform::ConfinedDir& tree, Paths& garbage) {
  Paths freed;
  Paths staying;
  for (const std::string& folder : platform::list_folder(tree.root())) {
    const Path blobs = Path(folder) / "blobs";
    for (const std::string& name : platform::list_folder(tree.root() / blobs)) {
      const Path target = (blobs / tree.link_target(blobs / name)).lexically_normal();
      if (target.native().starts_with("blobs/"))
        (garbage.contains(folder) || garbage.contains(blobs / name) ? freed : staying).insert(target);
    }
  }
  for (const Path& file : freed) {
    if (!staying.contains(file) && tree.open(file)) garbage.insert({file, file.native() + ".refs"});
  }
}

}  // namespace

Paths repository_paths(const HubCacheStore& repository) {
  Paths garbage{repository.folder(), ".locks" / repository.folder()};
  add_shared(repository.tree, garbage);
  return garbage;
}

Paths find_garbage(const HubCacheStore& repository, const core::Strings& keep, int64_t unix_ms) {
  const platform::ConfinedDir& tree = repository.tree;
  const Path& folder = repository.folder();
  core::Strings named = keep;
  for (const std::string& ref : tree.files(folder / "refs", kMaxEntries))
    named.emplace_back(core::trim(tree.read(folder / "refs" / ref, kMaxRefBytes)));
  Paths garbage;
  Paths freed;
  Paths staying;
  // If no ref names any snapshot, the snapshots are the model itself, and not garbage.
  const core::Strings snapshots = platform::list_folder(tree.root() / folder / "snapshots");
  const bool any_named = std::ranges::any_of(snapshots, [&](const std::string& it) { return core::has(named, it); });
  for (const std::string& commit : snapshots) {
    const bool goes =
        any_named && !core::has(named, commit) &&
        repository.hashes->read([&](const v1::HashCacheFile& it) { return it.wanted().contains(commit); });
    if (goes) garbage.insert({folder / "snapshots" / commit, folder / "trees" / (commit + ".json")});
    (goes ? freed : staying).merge(targets_in(tree, folder / "snapshots" / commit));
  }
  for (const std::string& name : tree.files(folder / "blobs", kMaxEntries)) {
    const Path blob = folder / "blobs" / name;
    if (name.ends_with(".incomplete") ? disk_usage(tree, {blob}).touched_unix_ms < unix_ms
                                      : freed.contains(blob) && !staying.contains(blob))
      garbage.insert(blob);
  }
  if (!garbage.empty()) add_shared(tree, garbage);
  return garbage;
}

DiskUsage disk_usage(const platform::ConfinedDir& tree, const Paths& paths) {
  DiskUsage usage;
  const auto add = [&](const Path& path) {
    struct stat info{};
    if (::lstat((tree.root() / path).c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return;
    usage.bytes += info.st_size;
    const int64_t touched = std::max(nanoseconds_of(info.st_mtim), nanoseconds_of(info.st_atim));
    usage.touched_unix_ms = std::max(usage.touched_unix_ms, touched / 1'000'000);
  };
  for (const Path& path : paths) {
    add(path);
    for (const std::string& name : tree.files(path, kMaxEntries)) add(path / name);
  }
  return usage;
}

}  // namespace sparkd::agent
