#include "agent/assets/hash_cache.h"

#include "platform/clock.h"
#include "platform/crypto.h"
#include "platform/log.h"

namespace sparkd::agent {
namespace {

v1::HashCacheFile load(const Path& file) {
  v1::HashCacheFile content;
  return content.ParseFromString(platform::read_file(file, 64 * platform::kMiB).value_or("")) ? content
                                                                                              : v1::HashCacheFile();
}

}  // namespace

HashCache::HashCache(Path file, const std::string& subject)
    : file_(std::move(file)), content_(load(file_)), newer_format_(content_.format() > kFormat) {
  if (newer_format_) content_.Clear();
  content_.set_format(kFormat);
  content_.set_subject(subject);
}

void HashCache::update(const std::function<void(v1::HashCacheFile&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(content_);
  changed_ = true;
}

void HashCache::mark_used() {
  update([](v1::HashCacheFile& it) { it.set_used_unix_ms(platform::unix_ms()); });
}

void HashCache::save() {
  const std::scoped_lock lock(mutex_);
  if (!std::exchange(changed_, false) || newer_format_) return;
  const Result<> saved = platform::make_folder(file_.parent_path()).and_then([&] {
    return platform::write_file_durably(file_, content_.SerializeAsString());
  });
  if (!saved) platform::log_warning("{}; files will be checked again", one_line(saved.error()));
}

void HashCache::erase() {
  const std::scoped_lock lock(mutex_);
  const std::string subject = content_.subject();
  content_.Clear();
  content_.set_format(kFormat);
  content_.set_subject(subject);
  changed_ = false;
  (void)platform::remove_tree(file_);
}

std::string HashCache::hash_of(const struct stat& file) {
  const std::scoped_lock lock(mutex_);
  const auto found = content_.hashes().find(file.st_ino);
  if (found == content_.hashes().end()) return "";
  const v1::HashCacheEntry& entry = found->second;
  const bool same = std::cmp_equal(entry.size(), file.st_size) && entry.modified_ns() == nanoseconds_of(file.st_mtim) &&
                    entry.changed_ns() == nanoseconds_of(file.st_ctim);
  return same ? entry.hash() : "";
}

void HashCache::put(const struct stat& file, const std::string& hash) {
  update([&](v1::HashCacheFile& content) {
    v1::HashCacheEntry& entry = (*content.mutable_hashes())[file.st_ino];
    entry.set_size(file.st_size);
    entry.set_modified_ns(nanoseconds_of(file.st_mtim));
    entry.set_changed_ns(nanoseconds_of(file.st_ctim));
    entry.set_hash(hash);
  });
}

std::shared_ptr<HashCache> HashCaches::open(const std::string& subject) {
  const std::scoped_lock lock(mutex_);
  if (std::shared_ptr<HashCache> known = open_[subject].lock()) return known;
  std::erase_if(open_, [](const auto& it) { return it.second.expired(); });
  auto hashes = std::make_shared<HashCache>(folder_ / platform::sha256_hex(subject), subject);
  open_[subject] = hashes;
  return hashes;
}

std::vector<std::string> HashCaches::subjects() const {
  std::vector<std::string> subjects;
  for (const std::string& name : platform::list_folder(folder_)) subjects.push_back(load(folder_ / name).subject());
  return subjects;
}

}  // namespace sparkd::agent
