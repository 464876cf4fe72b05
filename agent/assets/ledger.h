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

// What this node has learnt about one asset. For any thread. It is stored by save(), and when its last user goes.
class Ledger {
 public:
  static constexpr uint32_t kFormat = 1;

  Ledger(Path file, const std::string& subject);
  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;
  ~Ledger() { save(); }

  template <typename Look>
  auto look(Look look) {
    const std::scoped_lock lock(mutex_);
    return look(std::as_const(content_));
  }
  void change(const std::function<void(v1::Ledger&)>& change);
  void save();
  void forget();

  // The hash that the file had, if it has not changed since. Else nothing.
  std::string hash_of(const struct stat& file);
  void stamp(const struct stat& file, const std::string& hash);

 private:
  const Path file_;
  std::mutex mutex_;
  v1::Ledger content_;
  bool changed_ = false;
  bool foreign_ = false;  // Of a later format, so it is not written over.
};

class Ledgers {
 public:
  explicit Ledgers(Path folder) : folder_(std::move(folder)) {}

  std::shared_ptr<Ledger> open(const std::string& subject);
  std::vector<std::string> subjects() const;

 private:
  const Path folder_;
  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<Ledger>> open_;
};

}  // namespace sparkd::agent
