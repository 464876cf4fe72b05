#pragma once

#include <functional>
#include <span>
#include <thread>

#include "platform/channel.h"
#include "platform/crypto.h"
#include "platform/fd.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::agent {

// Hashes the whole file, and leaves none of it in the page cache. `count` receives the size of each chunk.
Result<> hash_file(int file, platform::Hasher& hasher, const std::function<void(int64_t)>& count,
                   const std::stop_token& stop);

// Appends to a file that is arriving, while a thread of its own hashes it. The bytes go to the disk as they come, and
// stay out of the page cache, which on a Spark is the GPU's memory too. One thread at a time may use it.
class VerifyingWriter {
 public:
  // `count` receives the size of each chunk, and a negative size for discarded bytes.
  VerifyingWriter(int partial, const v1::File& file, std::function<void(int64_t)> count);
  VerifyingWriter(const VerifyingWriter&) = delete;
  VerifyingWriter& operator=(const VerifyingWriter&) = delete;
  ~VerifyingWriter();

  // Continues after the bytes that an earlier try has left.
  Result<> resume(const std::stop_token& stop);
  Result<> reset();
  uint64_t size() const { return written_ + filled_; }

  // Read into buffer(), then commit() the size that was read. write() copies instead.
  std::span<char> buffer();
  Result<> commit(size_t size);
  Result<> write(std::string_view data);

  // Syncs the file, and returns whether its hash matches.
  Result<bool> finish();

 private:
  Result<> flush();
  void await_hashing();

  const int partial_;
  const v1::File file_;
  const std::function<void(int64_t)> count_;
  platform::Hasher hasher_;
  uint64_t written_ = 0;
  uint64_t sent_to_disk_ = 0;
  std::string buffer_;
  size_t filled_ = 0;
  platform::Channel<std::string> full_{2};
  platform::Channel<std::string> spare_{4};
  std::atomic<int> unhashed_ = 0;
  std::jthread hashing_;
};

// Appends the source's bytes from the writer's present offset to its end, and leaves none in the page cache.
Result<> copy_rest(int source, VerifyingWriter& writer, const std::stop_token& stop);

}  // namespace sparkd::agent
