#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/fabric/network.h"
#include "core/model/cluster.h"
#include "sparkd/v1/assets.pb.h"

namespace sparkd::core {

// What a node has been sent to get. It may ask about these assets and no others.
struct FetchScope {
  v1::FetchRequest request;
  v1::HubAccess hub;
  bool alone = false;  // No other node is to have the same.
};

// By the errand's id and the node's.
using Pulls = std::map<std::pair<std::string, std::string>, FetchScope>;

FetchScope fetch_scope_for(const v1::Plan& plan, int rank, const std::string& id);
// Of a pull, or of an attempt that is being prepared.
std::optional<FetchScope> find_fetch_scope(const Cluster& cluster, const Pulls& pulls, const std::string& id,
                                           const std::string& node);

}  // namespace sparkd::core
