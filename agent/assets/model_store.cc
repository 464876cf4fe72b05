#include "agent/assets/model_store.h"

#include <unistd.h>

#include "agent/assets/verifying_writer.h"
#include "core/assets/asset.h"

namespace sparkd::agent {

struct stat status_of(const platform::Fd& file) {
  struct stat info{};
  ::fstat(file.get(), &info);
  return info;
}

bool may_be_edited(const std::string& path, const platform::Fd& file) {
  const uint64_t size = size_of(file);
  if (!core::is_editable(path, size)) return false;
  std::string end(std::min<uint64_t>(size, 256), ' ');
  if (!path.ends_with(".json") ||
      ::pread(file.get(), end.data(), end.size(), static_cast<off_t>(size - end.size())) < 0)
    return true;
  return core::trim(end).ends_with('}') || core::trim(end).ends_with(']');
}

std::string ModelStore::hash_of(const platform::Fd& file, const std::string& like, const ReadContext& progress) {
  const struct stat before = status_of(file);
  if (std::string known = hashes->hash_of(before); !known.empty() && core::is_commit(known) == core::is_commit(like))
    return known;
  platform::Hasher hasher(like, before.st_size);
  const auto count = [&](int64_t size) {
    if (progress.meter != nullptr) progress.meter->add(size);
  };
  if (!hash_file(file.get(), hasher, count, progress.stop)) return "";
  std::string hash = hasher.finish();
  hashes->put(before, hash);
  return hash;
}

platform::Fd ModelStore::open_for_peer(const v1::Manifest& manifest, const v1::File& file) {
  if (!core::is_safe_path(file.path()) || !core::is_hash(file.hash())) return {};
  for (const Path& place : candidate_paths(manifest, file)) {
    platform::Fd found = tree.open(place);
    // In an inferred manifest a blob's size may be that of another node's damaged copy.
    const bool named_by_hash = manifest.inferred() && place.filename() == file.hash();
    if (!found || (size_of(found) != file.size() && !named_by_hash)) continue;
    const std::string known = core::is_editable(file.path(), size_of(found)) ? hash_of(found, file.hash(), {})
                                                                             : hashes->hash_of(status_of(found));
    if (known.empty() || known == file.hash()) return found;
  }
  return open_archived(file);
}

uint64_t ModelStore::unchecked_bytes(const v1::Manifest& manifest, const v1::File& file) {
  for (const Path& place : candidate_paths(manifest, file)) {
    if (const auto info = tree.status(place)) return hashes->hash_of(*info).empty() ? info->st_size : 0;
  }
  return 0;
}

}  // namespace sparkd::agent
