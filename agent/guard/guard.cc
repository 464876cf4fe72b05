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

#include "agent/guard/killing.h"
#include "core/text/text.h"
#include "platform/clock.h"
#include "platform/process.h"

namespace sparkd::agent {
namespace {

// The whole number after `key` near the start of a file.
std::optional<uint64_t> read_figure(const std::string& path, std::string_view key) {
  std::array<char, 512> buffer{};
  const platform::Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string_view text(buffer.data(), std::max<ssize_t>(0, ::read(file.get(), buffer.data(), buffer.size())));
  const size_t found = text.find(key);
  const size_t digits = found != std::string_view::npos ? text.find_first_not_of(' ', found + key.size()) : found;
  uint64_t figure = 0;
  if (digits == std::string_view::npos ||
      std::from_chars(&text[digits], text.data() + text.size(), figure).ec != std::errc())
    return std::nullopt;
  return figure;
}

// Each is refused to a user without the right to it, and the guard does without.
void claim_precedence(GuardTable& table) {
  constexpr int kHighestPriority = -20;
  ::setpriority(PRIO_PROCESS, 0, kHighestPriority);
  const platform::Fd score(::open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC));
  (void)platform::write_all(score.get(), "-1000");
  // Only what the guard touches is locked, and not all of the program. So it goes through a kill once, with no signal.
  table.locked = ::mlockall(MCL_CURRENT | MCL_ONFAULT) == 0;
  signal_descendants_of(::getpid(), 0);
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

bool Guard::find_wards() {
  bool any = false;
  for (size_t slot = 0; slot < held_.size(); ++slot) {
    const Ward& ward = table_.wards[slot];
    Held& held = held_[slot];
    if (const pid_t root = ward.root; root != held.root || ward.start_ticks != held.start_ticks)
      held = {root, ward.start_ticks, root > 0 ? platform::open_process(root, ward.start_ticks) : platform::Fd()};
    if (pollfd ended{held.process.get(), POLLIN, 0}; held.process && ::poll(&ended, 1, 0) > 0) held.process = {};
    any = any || held.process;
  }
  return any;
}

bool Guard::is_guarded(size_t slot) const {
  const Ward& ward = table_.wards[slot];
  return held_[slot].process && ward.root == held_[slot].root && !ward.exempt;
}

bool Guard::driver_has_failed() const {
  constexpr int kMostRecords = 64;
  std::array<char, 8192> buffer{};
  bool failed = false;
  for (int record = 0; kernel_log_ && record < kMostRecords; ++record) {
    const ssize_t count = ::read(kernel_log_.get(), buffer.data(), buffer.size());
    if (count < 0 && errno == EPIPE) continue;  // Unread lines were overwritten.
    if (count <= 0) break;
    failed = failed || core::contains({buffer.data(), static_cast<size_t>(count)}, "NV_ERR_NO_MEMORY");
  }
  return failed;
}

std::chrono::milliseconds Guard::step() {
  constexpr uint64_t kThrashingPercent = 40;
  const std::optional<uint64_t> kibibytes = read_figure(meminfo_, "MemAvailable:");
  if (!kibibytes) return std::chrono::milliseconds(100);
  core::MemoryReading reading{platform::monotonic_time(), *kibibytes * 1024};
  reading.thrashing = read_figure(pressure_, "full avg10=") >= kThrashingPercent;
  reading.driver_error = driver_has_failed();
  for (size_t slot = 0; slot < held_.size(); ++slot) {
    if (!is_guarded(slot)) continue;
    reading.floor = std::max(reading.floor, table_.wards[slot].floor);
    reading.victim_alive = reading.victim_alive || table_.wards[slot].killed_for != core::Alarm::kNone;
  }
  const core::GuardOrder order = rule_.judge(reading);
  if (order.warn) {
    table_.warned_available = reading.available;
    table_.warned_floor = reading.floor;
    table_.warned_for = order.alarm;
    ++table_.warnings;
  }
  if (order.kill) kill_one(reading, order.alarm);
  return order.next_reading;
}

// Jobs first, and then the most recently started.
void Guard::kill_one(const core::MemoryReading& reading, core::Alarm alarm) {
  std::optional<size_t> victim;
  const auto order = [&](size_t slot) { return std::pair(table_.wards[slot].job, table_.wards[slot].start_ticks); };
  for (size_t slot = 0; slot < held_.size(); ++slot) {
    if (is_guarded(slot) && table_.wards[slot].killed_for == core::Alarm::kNone &&
        (!victim || order(slot) > order(*victim)))
      victim = slot;
  }
  if (!victim) return;
  Ward& ward = table_.wards[*victim];
  ward.available = reading.available;
  ward.floor_then = reading.floor;
  ward.killed_for = alarm;
  ++table_.kills;
  ward.out_of_reach = ::kill(held_[*victim].root, 0) != 0 && errno == EPERM;
  // A container's processes would follow its first by themselves, but only once that has been given a core.
  if (ward.contained) platform::signal_process(held_[*victim].process, SIGKILL);
  signal_descendants_of(held_[*victim].root, SIGKILL);
}

int run_guard(const std::vector<std::string>& arguments) {
  ::prctl(PR_SET_NAME, kGuardName);
  if (arguments.size() != 2) return 2;
  const Result<SharedTable> table = SharedTable::open(arguments[0], false);
  if (!table || !table->claim()) return 1;
  Guard guard(**table, arguments[1]);
  claim_precedence(**table);
  while (guard.find_wards()) ::poll(nullptr, 0, static_cast<int>(guard.step().count()));
  return 0;
}

}  // namespace sparkd::agent
