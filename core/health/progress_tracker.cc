#include "core/health/progress_tracker.h"

#include "core/model/host.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// Logs, heartbeats and reads of /proc stay under these amounts. A load lasts minutes, and can be silent while it only
// fills memory.
bool shows_progress(const WorkSample& before, const WorkSample& now) {
  return now.in_hook || now.caches != before.caches || less_or_zero(now.disk_bytes, before.disk_bytes) >= kMiB ||
         less_or_zero(now.read_bytes, before.read_bytes) >= 32 * kMiB ||
         (now.loading && less_or_zero(now.memory_bytes, before.memory_bytes) >= 64 * kMiB);
}

void track(std::optional<ProgressTracker::Time>& since, bool holds, ProgressTracker::Time now) {
  since = holds ? std::optional(since.value_or(now)) : std::nullopt;
}

}  // namespace

// A GB10 draws about 46 W in a prefill, and under 30 W while a kernel only waits for its peer. One that is stuck at a
// low clock draws as little while it works.
WorkSample::Gpu gpu_state(const v1::Inventory& node, const v1::NvmlSample& nvml) {
  using enum WorkSample::Gpu;
  const auto idle = [](const v1::GpuSample& it) {
    return it.has_utilization_ratio() && it.utilization_ratio() <= 0.05;
  };
  const auto spinning = [](const v1::GpuSample& it) {
    return it.utilization_ratio() >= 0.9 && it.has_power_watts() && it.power_watts() < 30 &&
           (!it.has_clock_hertz() || it.clock_hertz() >= 1.4e9);
  };
  if (nvml.gpus().empty()) return node.gpus() == 0 ? kIdle : kBusyOrUnknown;
  if (std::ranges::all_of(nvml.gpus(), idle)) return kIdle;
  return is_spark(node) && std::ranges::all_of(nvml.gpus(), spinning) ? kSpinning : kBusyOrUnknown;
}

uint64_t fingerprint_of_series(std::string_view exposition,
                               const google::protobuf::RepeatedPtrField<std::string>& names) {
  uint64_t sum = 0;
  while (!exposition.empty()) {
    const std::string_view line = exposition.substr(0, exposition.find('\n'));
    exposition.remove_prefix(std::min(line.size() + 1, exposition.size()));
    if (has(names, line.substr(0, line.find_first_of("{ ")))) sum += std::hash<std::string_view>()(line);
  }
  return sum;
}

void ProgressTracker::note_series(uint64_t fingerprint, Time now) {
  if (std::exchange(series_, fingerprint).value_or(fingerprint) != fingerprint) progressed_ = tokens_moved_ = now;
}

void ProgressTracker::note_answer(Time now) {
  asked_.reset();
  awaited_.reset();
  progressed_ = now;
}

void ProgressTracker::note_work(const WorkSample& sample, Time now) {
  const Time gap = now - std::exchange(sampled_, now);
  const std::optional<WorkSample> before = std::exchange(last_, sample);
  const bool known = before && gap <= kMaxGap;
  if (!known || shows_progress(*before, sample)) progressed_ = now;
  if (sample.clients.flowing) note_answer(tokens_moved_ = now);
  // A progress bar, a slow download and a client that reads slowly each explain a quiet processor.
  const bool excused = std::exchange(drawn_, false) || sample.clients.backed_up ||
                       (known && sample.loading && less_or_zero(sample.disk_bytes, before->disk_bytes) >= kMiB / 16);
  // Answering our scrapes takes an engine a few hundredths of a core. A sum that has fallen has lost a process.
  const bool resting = known && !excused && sample.cpu >= before->cpu && (sample.cpu - before->cpu) * 100 < gap * 15;
  // A client that gives up leaves a hung engine spinning, where a sound one comes to rest.
  track(awaited_, sample.clients.waiting || (awaited_ && !resting), now);
  track(frozen_, known && sample.frozen, now);
  track(idle_, resting && sample.gpu == WorkSample::Gpu::kIdle, now);
  // Without the engine's metrics, a long reply to somebody else could look the same.
  track(spinning_, known && (series_ || !asked_) && sample.gpu == WorkSample::Gpu::kSpinning, now);
}

bool ProgressTracker::wants_prompt(Time interval, Time now) const {
  constexpr int kIntervalsOfAPrefill = 30;
  return awaited_ && now - std::max(*awaited_, progressed_) >= interval * (idle_ ? 1 : kIntervalsOfAPrefill);
}

v1::Vitals ProgressTracker::vitals(Time now) const {
  v1::Vitals vitals;
  if (!last_ || now - sampled_ > kMaxGap) return vitals;
  const auto since = [&](std::optional<Time> began) { return std::max(now - began.value_or(now), Time()).count(); };
  vitals.set_quiet_ms(since(progressed_));
  vitals.set_unanswered_ms(since(asked_));
  vitals.set_frozen_ms(since(frozen_));
  vitals.set_idle_ms(since(idle_));
  vitals.set_spinning_ms(since(spinning_));
  vitals.set_memory_bytes(last_->memory_bytes);
  vitals.set_fatal(fatal_);
  vitals.set_may_be_queued(may_be_queued());
  return vitals;
}

}  // namespace sparkd::core
