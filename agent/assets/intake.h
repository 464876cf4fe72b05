#pragma once

#include <functional>
#include <span>
#include <thread>

#include "platform/channel.h"
#include "platform/crypto.h"
#include "platform/fd.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::agent {

// Gives the hasher the whole file, and leaves none of it in the page cache. `count` is told of each piece.
Result<> read_through(int file, platform::Hasher& hasher, const std::function<void(int64_t)>& count,
                      const std::stop_token& stop);

// Appends to a file that is arriving, while another thread hashes it. The bytes go to the disk as they come, and stay
// out of the page cache, since on a Spark that is the GPU's memory too.
class Intake {
 public:
  // `count` is told of each piece, and of those that are thrown away.
  Intake(int partial, const v1::File& file, std::function<void(int64_t)> count);
  Intake(const Intake&) = delete;
  Intake& operator=(const Intake&) = delete;
  ~Intake();

  // Takes up what an earlier try has left.
  Result<> resume(const std::stop_token& stop);
  Result<> start_over();
  uint64_t size() const { return written_ + filled_; }

  // To read into, and then to say how much was read.
  std::span<char> room();
  Result<> take(size_t size);
  Result<> take(std::string_view data);

  // Whether the file, which is now on the disk, has its hash.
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

}  // namespace sparkd::agent
