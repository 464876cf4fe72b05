#pragma once

#include <functional>
#include <mutex>
#include <optional>

#include "agent/guard/table.h"
#include "agent/rank/executor.h"
#include "platform/beacon.h"
#include "platform/workers.h"

namespace sparkd::agent {

// The agent's side of the memory guard: it keeps the table up to date and the guard running, and tells what that has
// done. For any thread.
class Warden {
 public:
  struct Edges {
    std::function<Executor&(const v1::RankSpec&)> executor;
    // The largest users of memory, other than these processes and their descendants.
    std::function<std::vector<v1::MemoryHolder>(const std::vector<pid_t>&)> holders;
  };
  struct Charge {
    Site site;
    bool exempt = false;
  };

  Warden(const std::string& node_id, const Path& sysroot, std::optional<uint64_t> floor, Edges edges);
  ~Warden();

  // Every rank that has a sandbox.
  void follow(std::vector<Charge> charges);
  v1::GuardSample sample() const;
  // Why the guard has killed the attempt's rank, if it has. It may block.
  std::optional<Error> verdict(const std::string& attempt);

 private:
  void end_outdated_guard() const;
  Ward* find(const std::string& attempt) const;
  Result<> enrol(const Charge& charge);
  Result<> bring_up_to_date(const std::vector<Charge>& charges);
  void take_sample(bool with_holders);
  void run(const std::stop_token& stop);

  const Path path_;
  const Path sysroot_;
  const std::optional<uint64_t> floor_;
  const Edges edges_;
  const Result<SharedTable> table_;
  mutable std::mutex mutex_;
  std::optional<std::vector<Charge>> charges_;
  v1::GuardSample sample_;
  platform::Beacon changes_;
  platform::Workers workers_;
};

}  // namespace sparkd::agent
