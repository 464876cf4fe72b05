#pragma once

#include <vector>

#include "agent/rank/records.h"

namespace sparkd::agent {

// Tells a machine that was shut down from one that froze or lost power: only the first stops its agent.
class Boots {
 public:
  Boots(const Path& state_folder, const Path& sysroot);

  // Marks the ranks that a reboot has ended, in `stored` and on disk, and notes that the agent runs.
  Result<> begin(const Records& records, std::vector<v1::RankRecord>& stored) const;
  void end() const;

 private:
  void note(const char* state) const;

  Path file_;
  std::string boot_;
};

}  // namespace sparkd::agent
