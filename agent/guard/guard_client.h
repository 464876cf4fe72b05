#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "agent/guard/table.h"
#include "agent/runtime/runtime.h"
#include "platform/change_notifier.h"
#include "platform/process.h"
#include "platform/workers.h"

namespace sparkd::agent {

// The agent's side of the memory guard: it keeps the table up to date and the guard's process running, and reports what
// the guard has done. Any thread may call it.
class GuardClient {
 public:
  // Returns the largest users of memory, other than the given processes and their descendants.
  using FindMemoryUsers = std::function<std::vector<v1::MemoryHolder>(const std::vector<pid_t>&)>;

  struct GuardedRank {
    RankInstance instance;
    bool exempt = false;
    bool parked = false;  // This stands for the rank's parked process alone.

    std::string key() const { return instance.attempt + (parked ? "/parked" : ""); }
  };

  GuardClient(const std::string& node_id, const Path& sysroot, std::optional<uint64_t> floor, const Runtime& runtime,
              FindMemoryUsers find_memory_users);
  ~GuardClient();

  // Takes every rank that has a sandbox, and never blocks.
  void sync(std::vector<GuardedRank> ranks);
  v1::GuardSample sample() const;
  // What marks the processes of a build on this node. It never changes, since it is part of the key of Docker's cache.
  uint32_t build_mark() const { return build_mark_; }
  // Returns why the guard has killed the attempt's rank, if it has. The call may block.
  std::optional<Error> kill_reason(const std::string& attempt);

 private:
  void end_outdated_guard() const;
  GuardSlot* find(const std::string& attempt) const;
  Result<std::optional<platform::ProcessInfo>> find_root(const GuardedRank& rank) const;
  Result<> register_rank(const GuardedRank& rank);
  Result<> update_table(const std::vector<GuardedRank>& ranks);
  void take_sample(bool with_users);
  void run(const std::stop_token& stop);

  const Path path_;
  const uint32_t build_mark_;
  const Path sysroot_;
  const std::optional<uint64_t> floor_;
  const Runtime& runtime_;
  const FindMemoryUsers find_memory_users_;
  const Result<SharedTable> table_;
  mutable std::mutex mutex_;
  std::optional<std::vector<GuardedRank>> ranks_;
  v1::GuardSample sample_;
  platform::ChangeNotifier changes_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
