#pragma once

#include "core/assets/choice.h"
#include "daemon/control/control_handle.h"
#include "daemon/control/fetches.h"
#include "sparkd/v1/agent.pb.h"

// Tells an agent what to fetch and where from, by asking the other nodes. Nothing is stored, so a restart of the
// controller loses nothing. These functions block, so the loop must not call them.
namespace sparkd::daemon {

// Says which commit, folder content or image the node is to get.
Result<v1::Identification> identify_asset(const ControlHandle& control, OnLoop<Fetches> fetches,
                                          const std::string& node, const v1::AssetRequest& request);
// Says which other nodes offer that content, and grants the node its transfers from them.
Result<v1::Sources> locate_asset(const ControlHandle& control, OnLoop<Fetches> fetches, const std::string& node,
                                 const v1::AssetRequest& request);

// Asks the online nodes for their copies of the asset. For an image, only nodes of the architecture of `node` count.
core::AssetCopies find_copies(const ControlHandle& control, const std::string& node, const v1::AssetRequest& request);
// Has the head, or else the asker, list the model on the Hub. Only those among `nodes` are tried.
v1::Identification ask_hub(const ControlHandle& control, core::AssetCopies nodes, const std::string& asker,
                           const core::FetchScope& scope, const v1::Model& model);

}  // namespace sparkd::daemon
