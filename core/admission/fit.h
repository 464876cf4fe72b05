#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"
#include "core/text/text.h"
#include "platform/result.h"

// Admission: checks before a start that the model fits in its nodes' memory. Pure; any thread.
namespace sparkd::core {

struct Fit {
  std::optional<Error> refusal;  // Set if the start is certain to fail.
  Strings warnings;              // Reasons why the start may fail.
};

// Words a refusal as a warning, for `sparkd plan`.
std::string refusal_warning(const Error& refusal);

// Checks that the model is whole, and suits the plan's context and parallelism, and the nodes' total memory.
Fit check_model(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
                const v1::ModelFacts& model);
// Does check_model, and checks that the memory is available now, or will be once the deployment's old ranks have gone.
Fit check_fit(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
              const v1::ModelFacts& model);

// Reports the verdict of check_fit with each rank's figures. Until a node has the model, `weight_bytes` is its size.
v1::RoomReport report_room(const Cluster& cluster, const std::string& workload, const v1::Group& group,
                           v1::ModelFacts model, uint64_t weight_bytes);

// Returns whether the node can take one of the plan's ranks with memory to spare, or nothing if that is unknown. `need`
// is the rank's footprint. With `replacing`, the memory of the deployment's old ranks counts as free. Without
// `unparking`, that of parked processes does not.
std::optional<bool> has_room(const Cluster& cluster, const std::string& workload, const std::string& node,
                             const v1::Plan& plan, uint64_t need, bool replacing, bool unparking = true);

struct Shortage {
  int rank = 0;
  Error error;
};
// Returns the first rank whose node has too little memory for the group's release. Call it once the old ranks have
// gone.
std::optional<Shortage> find_shortage(const Cluster& cluster, const std::string& workload, const v1::Group& group);

}  // namespace sparkd::core
