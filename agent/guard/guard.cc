#include "agent/guard/guard.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <csignal>

#include "agent/guard/process_tree.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

// Reads the integer after `key` near the start of a file.
std::optional<uint64_t> read_counter(const std::string& path, std::string_view key) {
  std::array<char, 512> buffer{};
  const platform::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string_view text(buffer.data(), std::max<ssize_t>(0, ::read(file.get(), buffer.data(), buffer.size())));
  const size_t found = text.find(key);
  const size_t digits = found != std::string_view::npos ? text.find_first_not_of(' ', found + key.size()) : found;
  uint64_t value = 0;
  if (digits == std::string_view::npos ||
      std::from_chars(&text[digits], text.data() + text.size(), value).ec != std::errc())
    return std::nullopt;
  return value;
}

// An unprivileged user is refused each of these steps, and the guard then does without.
void raise_priority(GuardTable& table) {
  constexpr int kHighestPriority = -20;
  ::setpriority(PRIO_PROCESS, 0, kHighestPriority);
  const platform::Fd score(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  (void)platform::write_all(score.get(), "-1000");
  // Only pages that the guard has touched are locked, so it runs through a kill once, with signal 0.
  table.locked = ::mlockall(MCL_CURRENT | MCL_ONFAULT) == 0;
  signal_descendants_of(::getpid(), 0, 1);
  platform::signal_process({}, 0);
  ::kill(::getpid(), 0);
}

}  // namespace

Guard::Guard(GuardTable& table, const Path& sysroot)
    : table_(table),
      meminfo_(sysroot / "proc/meminfo"),
      pressure_(sysroot / "proc/pressure/memory"),
      kernel_log_(::open((sysroot / "dev/kmsg").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  ::lseek(kernel_log_.get(), 0, SEEK_END);
}

bool Guard::refresh() {
  bool any = false;
  for (size_t slot = 0; slot < watched_.size(); ++slot) {
    const GuardSlot& entry = table_.slots[slot];
    Watched& watched = watched_[slot];
    if (const pid_t root = entry.root; root != watched.root || entry.start_ticks != watched.start_ticks)
      watched = {root, entry.start_ticks, root > 0 ? platform::open_process(root, entry.start_ticks) : platform::Fd()};
    if (pollfd ended{watched.process.get(), POLLIN, 0}; watched.process && ::poll(&ended, 1, 0) > 0)
      watched.process = {};
    any = any || watched.process;
  }
  return any;
}

bool Guard::is_guarded(size_t slot) const {
  const GuardSlot& entry = table_.slots[slot];
  return watched_[slot].process && entry.root == watched_[slot].root && !entry.exempt;
}

bool Guard::driver_has_failed() const {
  constexpr int kMaxRecords = 64;
  std::array<char, 8192> buffer{};
  bool failed = false;
  for (int record = 0; kernel_log_ && record < kMaxRecords; ++record) {
    const ssize_t count = ::read(kernel_log_.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EPIPE) continue;  // Unread lines were overwritten.
    if (count <= 0) break;
    failed = failed || core::contains({buffer.data(), static_cast<size_t>(count)}, "NV_ERR_NO_MEMORY");
  }
  return failed;
}

std::chrono::milliseconds Guard::step() {
  constexpr uint64_t kThrashingPercent = 40;
  const std::optional<uint64_t> kibibytes = read_counter(meminfo_, "MemAvailable:");
  if (!kibibytes) return std::chrono::milliseconds(100);
  core::MemoryReading reading{platform::monotonic_time(), *kibibytes * 1024};
  reading.thrashing = read_counter(pressure_, "full avg10=") >= kThrashingPercent;
  reading.driver_error = driver_has_failed();
  for (size_t slot = 0; slot < watched_.size(); ++slot) {
    if (!is_guarded(slot)) continue;
    reading.floor = std::max(reading.floor, table_.slots[slot].floor);
    reading.victim_alive = reading.victim_alive || table_.slots[slot].killed_for != core::Alarm::kNone;
  }
  const core::GuardDecision order = rule_.judge(reading);
  if (order.warn) {
    table_.warned_available = reading.available;
    table_.warned_floor = reading.floor;
    table_.warned_for = order.alarm;
    ++table_.warnings;
  }
  if (order.kill) kill_one(reading, order.alarm);
  return order.next_reading;
}

// Parked processes are killed first, then builds, then other jobs, and then the most recently started rank.
void Guard::kill_one(const core::MemoryReading& reading, core::Alarm alarm) {
  std::optional<size_t> victim;
  const auto order = [&](size_t slot) {
    const GuardSlot& it = table_.slots[slot];
    return std::tuple(it.parked, it.mark != 0, it.job, it.start_ticks);
  };
  for (size_t slot = 0; slot < watched_.size(); ++slot) {
    if (is_guarded(slot) && table_.slots[slot].killed_for == core::Alarm::kNone &&
        (!victim || order(slot) > order(*victim)))
      victim = slot;
  }
  if (!victim) return;
  GuardSlot& entry = table_.slots[*victim];
  entry.available = reading.available;
  entry.floor_at_kill = reading.floor;
  entry.killed_for = alarm;
  if (!entry.parked) ++table_.kills;
  entry.out_of_reach = ::kill(watched_[*victim].root, 0) != 0 && errno == EPERM;
  // A container's other processes die with its first, but only once that has been scheduled.
  if (entry.contained) platform::signal_process(watched_[*victim].process, SIGKILL);
  signal_descendants_of(watched_[*victim].root, SIGKILL, entry.mark);
}

int run_guard(const std::vector<std::string>& arguments) {
  ::prctl(PR_SET_NAME, kGuardName);
  if (arguments.size() != 2) return 2;
  const Result<SharedTable> table = SharedTable::open(arguments[0], false);
  if (!table || !table->claim()) return 1;
  Guard guard(**table, arguments[1]);
  raise_priority(**table);
  while (guard.refresh()) ::poll(nullptr, 0, static_cast<int>(guard.step().count()));
  return 0;
}

}  // namespace sparkd::agent
