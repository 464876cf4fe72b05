#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// The blocking work that a rank needs. Each must be safe to run again after the agent has crashed in its midst.
enum class Task : unsigned char {
  kLaunch,         // Bring the sandbox up. A failure leaves nothing running.
  kWatch,          // Wait for the sandbox to end. What it returns says why.
  kAwaitPrepared,  // Wait until the steps are through.
  kRelease,        // Hand over the command.
  kProbe,          // Wait until the probe passes.
  kStop,           // End every process. It does not give up.
  kRemove,         // Delete the sandbox. It does not give up.
};

// Such a task begins only when no other task of its group runs, even a cancelled one.
inline bool is_exclusive(Task task) {
  return task == Task::kLaunch || task == Task::kStop || task == Task::kRemove;
}

// The latest attempt of a group on this node.
struct Rank {
  v1::RankRecord record;
  std::optional<v1::Release> release;
  bool serving = false;  // Every rank of its group has loaded.
  bool failed = false;   // Another rank of its group has.
  bool unsaved = false;  // The record must be stored before its tasks begin.

  v1::RankReport::Phase phase() const { return record.report().phase(); }
  const std::string& attempt() const { return record.report().attempt(); }
  // The tasks that should be running now. Any other is to be cancelled.
  std::vector<Task> tasks() const;
};

// For a record from before the machine's last boot: the rank is to be stopped, with that as its fault. False if it had
// ended by then.
bool note_reboot(v1::RankRecord& record, bool clean);

// What one agent decides. The caller stores the records, runs the tasks and reports how they end.
class RankLifecycle {
 public:
  static constexpr uint32_t kRecordFormat = 1;

  explicit RankLifecycle(const std::vector<v1::RankRecord>& stored);

  // A state that is no newer than the last one of its stream is ignored.
  void order(const v1::DesiredState& desired);
  void begin_stream() { desired_.set_sequence(0); }
  // Ignored unless the rank still wants the task. What the task has found out is added to the report.
  // A watch that succeeds has the rank's fault in its report, unless that is a job's and has exited with 0.
  void finish(const std::string& group, const std::string& attempt, Task task, const Result<v1::RankReport>& outcome);
  // For a task to say how it is getting on. Null if the attempt is no longer the group's.
  v1::RankReport* report_of(const std::string& group, const std::string& attempt);

  // By group. A REMOVED rank's record is to be deleted, not stored.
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
