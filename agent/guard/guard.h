#pragma once

#include <string>
#include <vector>

#include "agent/guard/table.h"

namespace sparkd::agent {

// The program acts as the memory guard when it is started under this name.
inline constexpr const char* kGuardName = "sparkd-guard";

// Watches the memory under `sysroot`, and kills ranks in the table when it runs out. It runs on the only thread of the
// guard's own process.
class Guard {
 public:
  Guard(GuardTable& table, const Path& sysroot);

  // Reads the table again. Returns false once none of its ranks is alive.
  bool refresh();
  // Samples, decides and acts, and allocates nothing. Returns the time until the next step.
  std::chrono::milliseconds step();

 private:
  struct Watched {
    pid_t root = 0;
    uint64_t start_ticks = 0;
    platform::Fd process;  // Closed once the process has ended.
  };

  bool is_guarded(size_t slot) const;
  bool driver_has_failed() const;
  void kill_one(const core::MemoryReading& reading, core::Alarm alarm);

  GuardTable& table_;
  const std::string meminfo_;
  const std::string pressure_;
  const platform::Fd kernel_log_;
  std::array<Watched, GuardTable::kMaxSlots> watched_;
  core::GuardRule rule_;
};

// Runs the guard, which outlives the agent and ends with the last rank. The arguments are the table's path and the
// sysroot.
int run_guard(const std::vector<std::string>& arguments);

}  // namespace sparkd::agent
