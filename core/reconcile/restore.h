#pragma once

#include "core/model/cluster.h"
#include "core/text/text.h"

namespace sparkd::core {

// How a restored cluster differs from what its nodes run, and what confirming does about it. Pure; any thread.
struct RestorePlan {
  Strings differences;
  std::vector<Change> changes;  // None of them ends a rank.
  Strings to_start;             // Deployments whose old attempts have been seen gone.
};

RestorePlan plan_restore(const Cluster& cluster);

}  // namespace sparkd::core
