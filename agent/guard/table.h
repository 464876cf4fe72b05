#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <cstddef>
#include <memory>

#include "core/guard/rule.h"
#include "platform/files.h"

// The shared memory between the agent and the guard's process. Any thread may use its atomic fields.
namespace sparkd::agent {

// A rank that the guard may kill. The agent fills the slot and sets `root` last; it frees the slot by clearing that.
struct GuardSlot {
  std::atomic<pid_t> root;
  uint64_t start_ticks;
  uint64_t floor;
  bool job;
  bool contained;            // `root` is a container's first process, whose end kills the others.
  std::atomic<bool> exempt;  // The rank waits for its release, and holds next to no memory.
  std::array<char, 64> attempt;

  // The guard writes the fields below, and sets `killed_for` before it kills.
  uint64_t available;
  uint64_t floor_at_kill;
  std::atomic<core::Alarm> killed_for;
  std::atomic<bool> out_of_reach;  // The guard's user may not signal the rank.

  // The agent writes these two, which lie in what 0.1.0 left as padding.
  bool parked;    // `root` is the parent of a rank's parked process.
  uint32_t mark;  // Unless it is 0, processes with this limit of file locks are the rank's too, whoever started them.
};
static_assert(offsetof(GuardSlot, parked) % alignof(GuardSlot) != 0 &&
              sizeof(GuardSlot) - offsetof(GuardSlot, parked) < alignof(GuardSlot));

// The table that the agent and the guard share. It is in memory, so that neither a full disk nor a busy one can hold
// either up, and it ends with the boot, as its processes do. Another layout needs another file name.
struct GuardTable {
  static constexpr size_t kMaxSlots = 64;

  std::array<GuardSlot, kMaxSlots> slots;
  std::atomic<bool> locked;
  std::atomic<uint64_t> kills;
  uint64_t warned_available;
  uint64_t warned_floor;
  core::Alarm warned_for;
  std::atomic<uint64_t> warnings;
};

class SharedTable {
 public:
  static Path path_for(const std::string& node_id);
  static Result<SharedTable> open(const Path& path, bool create);

  GuardTable& operator*() const { return *table_; }
  GuardTable* operator->() const { return table_.get(); }
  // Claims the table for one guard. The claim ends with its process.
  bool claim() const;
  bool is_claimed() const;

 private:
  SharedTable(platform::Fd file, std::shared_ptr<GuardTable> table)
      : file_(std::move(file)), table_(std::move(table)) {}

  platform::Fd file_;
  std::shared_ptr<GuardTable> table_;
};

}  // namespace sparkd::agent
