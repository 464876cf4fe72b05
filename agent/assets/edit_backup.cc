#include "agent/assets/edit_backup.h"

#include <unistd.h>

#include <ranges>

#include "core/assets/listing.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

bool is_prefix_of(const platform::Fd& part, const platform::Fd& whole) {
  if (!part || !whole || size_of(part) > size_of(whole)) return false;
  std::string ours(platform::kMiB, '\0');
  std::string theirs(platform::kMiB, '\0');
  for (off_t place = 0;;) {
    const ssize_t size = ::pread(part.get(), ours.data(), ours.size(), place);
    if (size <= 0) return size == 0;
    if (::pread(whole.get(), theirs.data(), size, place) != size || ours.compare(0, size, theirs, 0, size) != 0)
      return false;
    place += size;
  }
}

}  // namespace

Path EditBackup::folder_of(const v1::Manifest& manifest, const std::string& suffix) const {
  return Path("edited") / core::replace_all(repository_, "/", "--") / (manifest.commit().substr(0, 12) + suffix);
}

Result<> EditBackup::keep(const v1::Manifest& manifest, const v1::File& file, bool blob_too) const {
  std::vector<Path> places = store_.candidate_paths(manifest, file);
  std::ranges::reverse(places);
  if (!blob_too) places.resize(1);
  for (const Path& place : places) {
    const platform::Fd found = store_.tree.open(place);
    if (!found) continue;
    // Another version of the file may be there from a repair that did not finish.
    const ino_t inode = status_of(found).st_ino;
    Path name = folder_of(manifest) / file.path();
    if (const auto taken = cache_.status(name); taken && taken->st_ino != inode) name += fmt::format(".{}", inode);
    if (const Result<> linked = cache_.hard_link(found, name); !linked && !cache_.status(name))
      return fail(fmt::format("{} of {} differs from the Hub's, and cannot be set aside: {}", file.path(), repository_,
                              linked.error().cause),
                  "to serve it as it is, pass --no-fetch; to have it fetched again, delete it",
                  store_.tree.root() / place);
  }
  return {};
}

Result<std::optional<Path>> EditBackup::finish(const v1::Manifest& manifest, const core::Files& wanted) const {
  const Path folder = folder_of(manifest);
  if (!cache_.status(folder)) return std::nullopt;
  const auto repaired = [&](const v1::File& it) {
    return store_.tree.open(store_.candidate_paths(manifest, it).back());
  };
  for (const v1::File& file : wanted) {
    if (is_prefix_of(cache_.open(folder / file.path()), repaired(file))) TRY(cache_.remove(folder / file.path()));
  }
  if (cache_.files(folder, 1).empty()) {
    TRY(cache_.remove(folder));
    for (const Path& empty : {folder.parent_path(), Path("edited")}) {
      if (platform::list_folder(cache_.root() / empty).empty()) TRY(cache_.remove(empty));
    }
    return std::nullopt;
  }
  for (const v1::File& file : wanted) {
    if (const platform::Fd whole = repaired(file); whole && !cache_.status(folder / file.path()))
      TRY(cache_.hard_link(whole, folder / file.path()));
  }
  const Path finished = folder_of(manifest, fmt::format("-{}", platform::unix_ms()));
  TRY(cache_.rename(folder, finished));
  return cache_.root() / finished;
}

}  // namespace sparkd::agent
