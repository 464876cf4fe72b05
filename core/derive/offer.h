#pragma once

#include <string>
#include <vector>

#include "core/derive/sizing.h"

// What a cluster offers a model. Pure; any thread.
namespace sparkd::core {

struct Offer {
  std::vector<OfferedNode> nodes;  // The head comes first.
  std::string left_out;            // Names the nodes that are offline or drained, if there are any.
  v1::ClusterSettings settings;
};

// If the options name nodes, only those are offered. The result has at least one.
Result<Offer> offer_of(const v1::ClusterStatus& status, const v1::RunOptions& options);

}  // namespace sparkd::core
