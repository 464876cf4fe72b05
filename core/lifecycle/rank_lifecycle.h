#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// The agent's state machine, which turns the controller's desired state into tasks for each rank. Pure; any thread.
namespace sparkd::core {

// The blocking work that a rank needs. Each must be safe to run again after the agent has crashed in its midst.
enum class Task : unsigned char {
  kLaunch,         // Bring the sandbox up. A failure leaves nothing running.
  kWatch,          // Wait for the sandbox to end, and return why it did.
  kAwaitPrepared,  // Wait until the steps are through.
  kPark,           // Have the engine imported, and wait until the parked process has ended.
  kAsk,            // Ask the engine for its flags, beside the other tasks. It changes no phase.
  kRelease,        // Hand over the command.
  kProbe,          // Wait until the probe passes.
  kStop,           // End every process, and never give up.
  kRemove,         // Delete the sandbox, and never give up.
};

// An exclusive task begins only when no other task of its group runs, even a cancelled one.
inline bool is_exclusive(Task task) {
  return task == Task::kLaunch || task == Task::kStop || task == Task::kRemove;
}

// The latest attempt of a group on this node.
struct Rank {
  v1::RankRecord record;
  std::optional<v1::Release> release;
  std::optional<v1::Release> expected;  // The release for which it is to park its engine.
  bool serving = false;                 // Every rank of its group has loaded.
  bool failed = false;                  // Another rank of its group has failed.
  bool stuck = false;                   // Its group hangs, or has not started in time.
  bool unsaved = false;                 // The record must be stored before its tasks begin.

  v1::RankReport::Phase phase() const { return record.report().phase(); }
  const std::string& attempt() const { return record.report().attempt(); }
  // Returns the tasks that should be running now. The caller cancels any other.
  std::vector<Task> tasks() const;
};

// Marks a rank from before the machine's last boot to be stopped, with the reboot as its fault. Returns false if the
// rank had already ended.
bool note_reboot(v1::RankRecord& record, bool clean);

// Decides the tasks of one node's ranks. The caller stores the records, runs the tasks and reports how they end.
class RankLifecycle {
 public:
  static constexpr uint32_t kRecordFormat = 1;

  explicit RankLifecycle(const std::vector<v1::RankRecord>& stored);

  // A state that is no newer than the last one of its stream is ignored.
  void order(const v1::DesiredState& desired);
  void begin_stream() { desired_.set_sequence(0); }
  // Adds a task's outcome to the rank's report, unless the rank no longer wants the task. A watch that succeeds reports
  // the rank's fault, except for a job that has exited with 0.
  void finish(const std::string& group, const std::string& attempt, Task task, const Result<v1::RankReport>& outcome);
  // Returns the report in which a task shows its progress, or null if the attempt is no longer the group's.
  v1::RankReport* report_of(const std::string& group, const std::string& attempt);

  // Returns the ranks, keyed by group. The caller deletes the record of a REMOVED rank.
  std::map<std::string, Rank>& all() { return ranks_; }
  std::vector<v1::RankReport> reports() const;

 private:
  Rank* find(const std::string& group, const std::string& attempt);
  void follow_orders();
  void follow(const v1::RankOrder& order);
  std::optional<v1::RankReport> answer_for_absent(const v1::RankOrder& order) const;

  std::map<std::string, Rank> ranks_;
  v1::DesiredState desired_;
};

}  // namespace sparkd::core
