#include "agent/assets/sweeping.h"

namespace sparkd::agent {
namespace {

constexpr size_t kMostEntries = 1'000'000;

// Where the links below the folder lead.
Paths targets_in(const platform::Subtree& tree, const Path& folder) {
  Paths targets;
  for (const std::string& name : tree.files(folder, kMostEntries)) {
    const Path link = folder / name;
    if (const Path target = tree.link_target(link); !target.empty())
      targets.insert((link.parent_path() / target).lexically_normal());
  }
  return targets;
}

// Those in the shared store that the blobs, and no others, are links to.
void add_shared(const platform::Subtree& tree, Paths& going) {
  Paths freed;
  Paths staying;
  for (const std::string& folder : platform::list_folder(tree.root())) {
    const Path blobs = Path(folder) / "blobs";
    for (const std::string& name : platform::list_folder(tree.root() / blobs)) {
      const Path target = (blobs / tree.link_target(blobs / name)).lexically_normal();
      if (target.native().starts_with("blobs/"))
        (going.contains(folder) || going.contains(blobs / name) ? freed : staying).insert(target);
    }
  }
  for (const Path& file : freed) {
    if (!staying.contains(file) && tree.open(file)) going.insert({file, file.native() + ".refs"});
  }
}

}  // namespace

Paths whole_repository(const Repository& repository) {
  Paths going{repository.folder(), ".locks" / repository.folder()};
  add_shared(repository.tree, going);
  return going;
}

Paths leftovers(const Repository& repository, const core::Strings& keep, int64_t unix_ms) {
  const platform::Subtree& tree = repository.tree;
  const Path& folder = repository.folder();
  core::Strings named = keep;
  for (const std::string& ref : tree.files(folder / "refs", kMostEntries))
    named.emplace_back(core::trim(tree.read(folder / "refs" / ref, kLongestRef)));
  Paths going;
  Paths freed;
  Paths staying;
  // Where nothing names any snapshot, they are not leftovers but the model itself.
  const core::Strings snapshots = platform::list_folder(tree.root() / folder / "snapshots");
  const bool any_named = std::ranges::any_of(snapshots, [&](const std::string& it) { return core::has(named, it); });
  for (const std::string& commit : snapshots) {
    const bool goes = any_named && !core::has(named, commit) &&
                      repository.ledger->look([&](const v1::Ledger& it) { return it.wanted().contains(commit); });
    if (goes) going.insert({folder / "snapshots" / commit, folder / "trees" / (commit + ".json")});
    (goes ? freed : staying).merge(targets_in(tree, folder / "snapshots" / commit));
  }
  for (const std::string& name : tree.files(folder / "blobs", kMostEntries)) {
    const Path blob = folder / "blobs" / name;
    if (name.ends_with(".incomplete") ? extent_of(tree, {blob}).touched_unix_ms < unix_ms
                                      : freed.contains(blob) && !staying.contains(blob))
      going.insert(blob);
  }
  if (!going.empty()) add_shared(tree, going);
  return going;
}

Extent extent_of(const platform::Subtree& tree, const Paths& paths) {
  Extent extent;
  const auto add = [&](const Path& path) {
    struct stat info{};
    if (::lstat((tree.root() / path).c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return;
    extent.bytes += info.st_size;
    const int64_t touched = std::max(nanoseconds_of(info.st_mtim), nanoseconds_of(info.st_atim));
    extent.touched_unix_ms = std::max(extent.touched_unix_ms, touched / 1'000'000);
  };
  for (const Path& path : paths) {
    add(path);
    for (const std::string& name : tree.files(path, kMostEntries)) add(path / name);
  }
  return extent;
}

}  // namespace sparkd::agent
