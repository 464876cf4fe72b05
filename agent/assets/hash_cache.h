#pragma once

#include <sys/stat.h>

#include <functional>
#include <map>
#include <memory>
#include <mutex>

#include "platform/files.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::agent {

inline int64_t nanoseconds_of(const timespec& time) {
  return (int64_t{time.tv_sec} * 1'000'000'000) + time.tv_nsec;
}

// Remembers the file hashes, manifests and last use of one asset, so that its files are not read again. It is written
// by save(), and when its last user goes. Any thread may call it.
class HashCache {
 public:
  static constexpr uint32_t kFormat = 1;

  HashCache(Path file, const std::string& subject);
  HashCache(const HashCache&) = delete;
  HashCache& operator=(const HashCache&) = delete;
  ~HashCache() { save(); }

  template <typename Reader>
  auto read(Reader reader) {
    const std::scoped_lock lock(mutex_);
    return reader(std::as_const(content_));
  }
  void update(const std::function<void(v1::HashCacheFile&)>& edit);
  int64_t used_unix_ms() { return read(std::mem_fn(&v1::HashCacheFile::used_unix_ms)); }
  void mark_used();
  void save();
  void erase();

  // Returns the file's recorded hash, or nothing if the file has changed since.
  std::string hash_of(const struct stat& file);
  void put(const struct stat& file, const std::string& hash);

 private:
  const Path file_;
  std::mutex mutex_;
  v1::HashCacheFile content_;
  bool changed_ = false;
  bool newer_format_ = false;  // A file of a later version is not overwritten.
};

class HashCaches {
 public:
  explicit HashCaches(Path folder) : folder_(std::move(folder)) {}

  std::shared_ptr<HashCache> open(const std::string& subject);
  std::vector<std::string> subjects() const;

 private:
  const Path folder_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<HashCache>> open_;
};

}  // namespace sparkd::agent
