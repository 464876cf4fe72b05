#pragma once

#include <vector>

#include "agent/rank/record_store.h"

namespace sparkd::agent {

// Tells a machine that was shut down from one that froze or lost power: only the first stops its agent. The main thread
// calls it, at the agent's start and end.
class BootTracker {
 public:
  BootTracker(const Path& state_folder, const Path& sysroot);

  // Marks the ranks that a reboot has ended, in `stored` and on disk, and notes that the agent runs.
  Result<> begin(const RecordStore& records, std::vector<v1::RankRecord>& stored) const;
  void end() const;

 private:
  void write_state(const char* state) const;

  Path file_;
  std::string boot_;
};

}  // namespace sparkd::agent
