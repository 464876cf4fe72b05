#pragma once

#include <chrono>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "platform/files.h"

namespace sparkd::platform {

// Stores files under the SHA-256 of their content. Calls block on the disk; any thread.
class BlobStore {
 public:
  static constexpr size_t kMaxBlobBytes = 256 * kMiB;

  explicit BlobStore(Path folder) : folder_(std::move(folder)) {}

  // Returns the digest.
  Result<std::string> put(std::string_view content) const;
  // A blob whose content no longer matches its name is an error.
  Result<std::string> get(const std::string& digest) const;
  bool has(const std::string& digest) const;
  // Removes what is not in `keep` and was last put more than `age` ago.
  void sweep(const std::set<std::string>& keep, std::chrono::seconds age) const;

 private:
  Path folder_;
};

}  // namespace sparkd::platform
