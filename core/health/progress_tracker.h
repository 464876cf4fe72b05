#pragma once

#include <chrono>
#include <optional>
#include <string_view>

#include "core/health/clients.h"
#include "sparkd/v1/model.pb.h"

// Tracks how long a rank has gone without progress. The agent reports that, and hang.h judges it. Pure; any thread.
namespace sparkd::core {

// A rank's processes at one moment. The counts are sums since they started.
struct WorkSample {
  enum class Gpu : unsigned char { kIdle, kSpinning, kBusyOrUnknown };

  std::chrono::milliseconds cpu{};
  uint64_t disk_bytes = 0;  // Bytes to and from storage.
  uint64_t read_bytes = 0;  // Bytes from anywhere, the page cache and sockets included.
  uint64_t memory_bytes = 0;
  uint64_t caches = 0;  // A number that changes with the compile caches.
  bool frozen = false;
  bool loading = false;
  bool in_hook = false;
  Gpu gpu = Gpu::kIdle;
  ClientActivity clients;
};

WorkSample::Gpu gpu_state(const v1::Inventory& node, const v1::NvmlSample& nvml);

// Returns a number that changes whenever one of the named series does.
uint64_t fingerprint_of_series(std::string_view exposition,
                               const google::protobuf::RepeatedPtrField<std::string>& names);

// Turns what an agent sees of one rank into its vitals.
class ProgressTracker {
 public:
  using Time = std::chrono::milliseconds;  // Any monotonic clock will do.
  // Samples come every two seconds. After a longer gap than this, nothing is known of the time between.
  static constexpr std::chrono::seconds kMaxGap{15};

  explicit ProgressTracker(Time now) : progressed_(now), tokens_moved_(now), sampled_(now) {}

  void note_log_progress(Time now) { progressed_ = now; }
  void note_progress_bar() { drawn_ = true; }
  void note_fatal_line() { fatal_ = true; }
  void note_series(uint64_t fingerprint, Time now);
  void note_work(const WorkSample& sample, Time now);
  void note_request(Time now) { asked_ = asked_.value_or(now); }
  void note_answer(Time now);
  // The engine has listed its models, which a hung one may do too.
  void note_listing() { asked_.reset(); }

  // While an engine makes tokens for others, it needs no request of ours.
  bool wants_request(Time interval, Time now) const { return asked_ || now - tokens_moved_ >= interval; }
  // Returns whether a client has waited long enough to justify a probe that would displace the engine's cached prompt.
  bool wants_prompt(Time interval, Time now) const;
  Time progressed() const { return progressed_; }
  bool may_be_queued() const { return !series_ && last_ && last_->clients.connected; }
  v1::Vitals vitals(Time now) const;

 private:
  Time progressed_;
  Time tokens_moved_;
  Time sampled_;
  std::optional<uint64_t> series_;
  std::optional<WorkSample> last_;
  std::optional<Time> asked_;  // The time of the first probe since the last answer.
  std::optional<Time> frozen_;
  std::optional<Time> idle_;
  std::optional<Time> spinning_;
  std::optional<Time> awaited_;  // The time since which a client has waited.
  bool drawn_ = false;           // A progress bar has moved since the last sample.
  bool fatal_ = false;
};

}  // namespace sparkd::core
