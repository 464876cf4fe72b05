#pragma once

#include <memory>

#include "agent/assets/verifying_writer.h"
#include "platform/http_client.h"

// Downloads one file over several connections. Each range waits in memory until those before it are written, so the
// file on the disk has no holes: it is hashed as it comes, and any client of the Hub can resume it from its length.
namespace sparkd::agent {

inline constexpr size_t kMaxRangeStreams = 16;

// The connections and the memory that all files of a download share. Any thread may use it.
class RangePool {
 public:
  struct Slot {
    platform::HttpConnection connection;
    std::string bytes;
    uint64_t size = 0;  // Of the last range.
    std::chrono::milliseconds time{};
  };

  RangePool() {
    for (size_t count = 0; count < kMaxRangeStreams; ++count) idle.push(std::make_unique<Slot>());
  }

  platform::Channel<std::unique_ptr<Slot>> idle{kMaxRangeStreams};
  std::atomic<size_t> streams = kMaxRangeStreams;  // How many the server is thought to take for one file.
};

// Fills the slot's `bytes` with the file's from `offset` on, until they have the slot's `size`.
using ReadRange = std::function<Result<>(RangePool::Slot&, uint64_t offset, const std::stop_token&)>;

// Blocks until the writer has `size` bytes. After an error, it has all that came before the range that failed.
Result<> append_ranges(RangePool& pool, size_t streams, const ReadRange& read, uint64_t size, VerifyingWriter& writer,
                       const std::stop_token& stop);

}  // namespace sparkd::agent
