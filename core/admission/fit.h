#pragma once

#include <optional>
#include <string>

#include "core/reconcile/cluster.h"
#include "core/text.h"
#include "platform/result.h"

namespace sparkd::core {

struct Fit {
  std::optional<Error> refusal;  // The start is certain to fail.
  Strings warnings;              // It may.
};

// Whether the model suits the plan and the nodes' size.
Fit check_model(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
                const v1::ModelFacts& model);
// That, and whether the nodes have the memory now, or will once the deployment's earlier ranks have gone.
Fit check_fit(const Cluster& cluster, const std::string& workload, const v1::Group& group, const v1::Plan& plan,
              const v1::ModelFacts& model);

struct Shortage {
  int rank = 0;
  Error error;
};
// What keeps the group from being released now, with no earlier rank left.
std::optional<Shortage> find_shortage(const Cluster& cluster, const std::string& workload, const v1::Group& group);

}  // namespace sparkd::core
