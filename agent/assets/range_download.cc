#include "agent/assets/range_download.h"

#include "core/assets/ranges.h"
#include "platform/clock.h"

namespace sparkd::agent {
namespace {

using namespace std::chrono_literals;

class RangeDownload {
 public:
  RangeDownload(RangePool& pool, const ReadRange& read, uint64_t size, VerifyingWriter& writer)
      : pool_(pool), read_(read), size_(size), writer_(writer), claimed_(writer.size()), written_(writer.size()) {}

  Result<> run(size_t streams, const std::stop_token& stop) {
    const std::stop_callback on_stop(stop, [&] { stop_.request_stop(); });
    {
      std::vector<std::jthread> threads(streams);
      for (std::jthread& thread : threads) thread = std::jthread([this] { run_stream(); });
    }
    if (stop.stop_requested()) return unavailable("it was cancelled");
    return outcome_;
  }

 private:
  // The slot is taken before the range, so the range that all others wait for always has one.
  void run_stream() {
    while (!stop_.stop_requested() && claimed_ < size_) {
      std::optional<std::unique_ptr<RangePool::Slot>> slot = pool_.idle.pop(50ms);
      if (!slot) continue;
      fetch_range(**slot);
      pool_.idle.push(*std::move(slot));
    }
  }

  void fetch_range(RangePool::Slot& slot) {
    const auto began = platform::monotonic_time();
    const uint64_t wanted =
        core::range_size(slot.size, slot.time, core::less_or_zero(size_, claimed_) / kMaxRangeStreams);
    const uint64_t offset = claimed_.fetch_add(wanted);
    if (offset >= size_) return;
    slot.size = std::min(wanted, size_ - offset);
    slot.bytes.clear();
    slot.bytes.reserve(slot.size);
    Result<> fetched = read_(slot, offset, stop_.get_token());

    std::unique_lock lock(mutex_);
    if (!turn_.wait(lock, stop_.get_token(), [&] { return written_ == offset; })) return;
    lock.unlock();
    const Result<> done = writer_.write(slot.bytes).and_then([&] { return fetched; });
    slot.time = platform::monotonic_time() - began;
    if (!done) {
      outcome_ = done;
      stop_.request_stop();
      return;
    }
    lock.lock();
    written_ += slot.size;
    turn_.notify_all();
  }

  RangePool& pool_;
  const ReadRange& read_;
  const uint64_t size_;
  VerifyingWriter& writer_;  // These two belong to the stream whose turn it is.
  Result<> outcome_;
  std::stop_source stop_;
  std::atomic<uint64_t> claimed_;
  std::mutex mutex_;
  std::condition_variable_any turn_;
  uint64_t written_;
};

}  // namespace

Result<> append_ranges(RangePool& pool, size_t streams, const ReadRange& read, uint64_t size, VerifyingWriter& writer,
                       const std::stop_token& stop) {
  return RangeDownload(pool, read, size, writer).run(streams, stop);
}

}  // namespace sparkd::agent
