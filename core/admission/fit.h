#pragma once

#include <optional>
#include <string>

#include "core/model/cluster.h"
#include "core/text/text.h"
#include "platform/result.h"

namespace sparkd::core {

struct Fit {
  std::optional<Error> refusal;  // The start is certain to fail.
  Strings warnings;              // It may.
};

// As a plan tells of it.
std::string refusal_warning(const Error& refusal);

// Whether the model suits the plan and the nodes' size.
Fit check_model(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
                const v1::ModelFacts& model);
// That, and whether the nodes have the memory now, or will once the deployment's earlier ranks have gone.
Fit check_fit(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
              const v1::ModelFacts& model);

// Whether the node has the memory for one of the plan's ranks with some to spare, if that can be told. `need` is its
// footprint. With `replacing`, what the deployment's earlier ranks hold counts as free.
std::optional<bool> has_room(const Cluster& cluster, const std::string& workload, const std::string& node,
                             const v1::Plan& plan, uint64_t need, bool replacing);

struct Shortage {
  int rank = 0;
  Error error;
};
// What keeps the group from being released now, with no earlier rank left.
std::optional<Shortage> find_shortage(const Cluster& cluster, const std::string& workload, const v1::Group& group);

}  // namespace sparkd::core
