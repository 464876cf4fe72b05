#pragma once

#include <string>
#include <vector>

#include "agent/guard/table.h"

namespace sparkd::agent {

// The program acts as the memory guard when it is started under this name.
inline constexpr const char* kGuardName = "sparkd-guard";

// Watches the memory under `sysroot`, and kills the table's wards when it runs out.
class Guard {
 public:
  Guard(GuardTable& table, const Path& sysroot);

  // Follows the table. False once no ward's process is left.
  bool find_wards();
  // Reads, decides and acts, and allocates nothing. Returns the time until the next.
  std::chrono::milliseconds step();

 private:
  struct Held {
    pid_t root = 0;
    uint64_t start_ticks = 0;
    platform::Fd process;  // Unset once it has ended.
  };

  bool is_guarded(size_t slot) const;
  bool driver_has_failed() const;
  void kill_one(const core::MemoryReading& reading, core::Alarm alarm);

  GuardTable& table_;
  const std::string meminfo_;
  const std::string pressure_;
  const platform::Fd kernel_log_;
  std::array<Held, GuardTable::kMostWards> held_;
  core::GuardRule rule_;
};

// The arguments are the table's path and the sysroot. It outlives the agent, and ends with the last ward.
int run_guard(const std::vector<std::string>& arguments);

}  // namespace sparkd::agent
