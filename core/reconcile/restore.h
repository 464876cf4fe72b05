#pragma once

#include "core/model/cluster.h"
#include "core/text/text.h"

namespace sparkd::core {

// How a restored cluster differs from what its nodes run, and what confirming does about it.
struct Reckoning {
  Strings differences;
  std::vector<Change> changes;  // None of them ends a rank.
  Strings to_start;             // Once their old attempts have been seen gone.
};

Reckoning reckon_with_restore(const Cluster& cluster);

}  // namespace sparkd::core
