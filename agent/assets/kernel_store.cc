#include "agent/assets/kernel_store.h"

#include "agent/assets/maintenance.h"
#include "core/assets/asset.h"
#include "core/assets/kernels.h"
#include "platform/clock.h"

namespace sparkd::agent {

std::optional<platform::ConfinedDir> KernelStore::tree_of(const std::string& cache) const {
  if (!core::is_safe_path(cache) || platform::ConfinedDir(home_).escapes_root(cache)) return std::nullopt;
  return platform::ConfinedDir(folder_of_(cache));
}

bool KernelStore::is_empty(const std::string& cache) const {
  const std::optional<platform::ConfinedDir> tree = tree_of(cache);
  return !tree || tree->files("", 0).empty();
}

std::shared_ptr<HashCache> KernelStore::record_of(const std::string& cache) const {
  return hash_caches_.open(kCompileCacheSubject + cache);
}

bool KernelStore::was_used(const std::string& cache, const std::string& image) const {
  return record_of(cache)->read([&](const v1::HashCacheFile& it) { return it.first_used_ns().contains(image); });
}

void KernelStore::note_use(const std::string& cache, const std::string& image, int64_t unix_ns) const {
  constexpr int64_t kTickNs = 20'000'000;  // Files are dated by a coarser clock.
  if (was_used(cache, image)) return;
  record_of(cache)->update([&](v1::HashCacheFile& it) {
    const int64_t first = core::kernels_since(it, image).value_or(unix_ns - kTickNs);
    (*it.mutable_first_used_ns())[image] = first;
  });
}

std::optional<int64_t> KernelStore::since(const std::string& cache, const std::string& image) const {
  return record_of(cache)->read([&](const v1::HashCacheFile& it) { return core::kernels_since(it, image); });
}

bool KernelStore::may_offer(const std::string& cache, const std::string& image) const {
  return since(cache, image) && !is_empty(cache);
}

v1::Manifest KernelStore::list(const std::string& cache, const std::string& image) const {
  constexpr size_t kMaxCacheFiles = 200'000;
  const std::optional<platform::ConfinedDir> tree = tree_of(cache);
  const std::optional<int64_t> since_ns = since(cache, image);
  if (!tree || !since_ns) return {};
  const core::Strings paths = tree->files("", kMaxCacheFiles);
  if (paths.size() > kMaxCacheFiles) return {};  // A part of the list could hold a part of an entry.
  std::vector<core::CacheFile> files;
  for (const std::string& path : paths) {
    const std::optional<struct stat> status = tree->status(path);
    if (!status || !S_ISREG(status->st_mode) || !tree->link_target(path).empty()) continue;
    core::CacheFile& it = files.emplace_back();
    it.file.set_path(path);
    it.file.set_size(status->st_size);
    it.file.set_mode(status->st_mode & ACCESSPERMS);
    it.file.set_written_ns(nanoseconds_of(status->st_mtim));
    it.changed_ns = nanoseconds_of(status->st_ctim);
  }
  v1::Manifest listed;
  for (v1::File& file : core::select_kernels(cache, files, *since_ns, platform::unix_ns()))
    *listed.add_files() = std::move(file);
  return listed;
}

platform::Fd KernelStore::open(const std::string& cache, const v1::File& file) const {
  const std::optional<platform::ConfinedDir> tree = tree_of(cache);
  platform::Fd found = tree ? tree->open(file.path()) : platform::Fd();
  if (!found) return {};
  const struct stat status = status_of(found);
  if (std::cmp_not_equal(status.st_size, file.size()) || nanoseconds_of(status.st_mtim) != file.written_ns()) return {};
  return found;
}

}  // namespace sparkd::agent
