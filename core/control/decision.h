#pragma once

#include "core/reconcile/intent.h"

// What the control loop and the user's commands read, and what they produce. Pure; any thread.
namespace sparkd::core {

// What a decision may look up besides the Cluster. The controller answers from its database, and tests from memory.
class Sources {
 public:
  virtual ~Sources() = default;
  // The pointer is valid until the next change is committed.
  virtual Result<const v1::Launch*> launch(const std::string& workload, uint32_t revision) = 0;
  virtual Result<v1::Revision> revision(const std::string& workload, uint32_t number) = 0;
  virtual Result<std::map<uint32_t, v1::Outcome>> outcomes(const std::string& workload) = 0;
  // New ids at each call.
  virtual Result<AttemptInputs> attempt_inputs() = 0;
};

// The launch of the group that the user last asked for.
inline Result<const v1::Launch*> target_launch(const Cluster& cluster, Sources& sources, const std::string& name) {
  return sources.launch(name, TRY(find_target(cluster, name))->revision());
}

// Changes that are stored together or not at all, and what the user is told of them.
struct Decision {
  Decision() = default;
  explicit Decision(Intent intent) {
    reply.set_attempt(intent.attempt);
    reply.set_unchanged(!intent.change || intent.change->events.empty());
    reply.mutable_warnings()->Assign(intent.warnings.begin(), intent.warnings.end());
    if (intent.change) changes.push_back(*std::move(intent.change));
  }

  // The change to that workload, which is begun if there is none yet.
  Change& change_to(const Cluster& cluster, const std::string& name) {
    const auto found = std::ranges::find(changes, name, [](const Change& it) { return it.workload.name(); });
    return found != changes.end() ? *found : changes.emplace_back(begin_change(cluster, name));
  }
  // The workload as it will be.
  const v1::Workload& workload(const Cluster& cluster, const std::string& name) const {
    const auto found = std::ranges::find(changes, name, [](const Change& it) { return it.workload.name(); });
    return found != changes.end() ? found->workload : cluster.workloads.at(name);
  }

  std::vector<Change> changes;
  v1::IntentReply reply;
};

}  // namespace sparkd::core
