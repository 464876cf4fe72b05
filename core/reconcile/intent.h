#pragma once

#include <functional>
#include <optional>
#include <string>

#include "core/reconcile/placement.h"
#include "core/text/text.h"
#include "platform/result.h"

// What each of the user's verbs does to one workload. core/control adds replicas, ports and evictions. Pure; any
// thread.
namespace sparkd::core {

struct Intent {
  std::optional<Change> change;  // None where the workload already is as asked.
  std::string attempt;           // The attempt to wait for.
  Strings warnings;
};

// Begins a new revision. A revision that serves goes on until the new one is prepared.
Result<Intent> run_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                            const AttemptInputs& inputs, bool rolls_back = false, const v1::Outcome& pins = {});
// Like run_workload, for a stored revision, which keeps its number.
Result<Intent> roll_back(const Cluster& cluster, const std::string& name, const v1::Revision& revision,
                         const v1::Outcome& outcome, const AttemptInputs& inputs);
// Like run_workload, for the present revision, on nodes that are neither drained nor removed.
Result<Intent> move_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                             AttemptInputs inputs);
// Whether a stand-in serves, and the revision's own port is free again. relieve() then starts the revision there.
bool awaits_relief(const v1::Workload& workload);
Change relieve(const Cluster& cluster, const std::string& name, const v1::Launch& launch, const AttemptInputs& inputs);
// Makes a trial, under a name of its own, on the nodes that `workload` would get.
Result<Intent> try_launch(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                          const AttemptInputs& inputs, std::optional<uint32_t> shell_rank);
// Calls off a replacement. The workload must have a predecessor.
Intent keep_predecessor(const Cluster& cluster, const std::string& name);

// `launch` is that of the target's revision.
Result<Intent> start_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                              const AttemptInputs& inputs);
Result<Intent> restart_workload(const Cluster& cluster, const std::string& name, const v1::Launch& launch,
                                const AttemptInputs& inputs);
// A stop and a removal also reach the orphans of that name.
Result<Intent> stop_workload(const Cluster& cluster, const std::string& name);
Result<Intent> remove_workload(const Cluster& cluster, const std::string& name);

// The group that the user last asked for. The error for an unknown name suggests the nearest.
Result<const v1::Group*> find_target(const Cluster& cluster, const std::string& name);

// Names the attempt and returns its plan's warnings.
Strings begin_attempt(v1::Attempt& attempt, const AttemptInputs& inputs);
std::string node_names(const Cluster& cluster, const v1::Group& group);

}  // namespace sparkd::core
