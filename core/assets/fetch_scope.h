#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/fabric/network.h"
#include "core/model/cluster.h"
#include "sparkd/v1/assets.pb.h"

// Decides which assets a node may ask the controller about. Pure; any thread.
namespace sparkd::core {

// The assets that a node has been told to fetch. The node may ask about no others.
struct FetchScope {
  v1::FetchRequest request;
  v1::HubAccess hub;
  bool alone = false;  // No other node needs the same assets.
};

// The running pulls, keyed by request id and node id.
using Pulls = std::map<std::pair<std::string, std::string>, FetchScope>;

FetchScope fetch_scope_for(const v1::Plan& plan, int rank, const std::string& id);
// Finds the scope of a pull, or of an attempt that is being prepared.
std::optional<FetchScope> find_fetch_scope(const Cluster& cluster, const Pulls& pulls, const std::string& id,
                                           const std::string& node);

}  // namespace sparkd::core
