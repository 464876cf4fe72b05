#pragma once

#include "daemon/control/fetches.h"
#include "daemon/handlers/fan_out.h"

// The handlers of `pull`, `model` and `image`. They block, so the loop must not call them. A failure on one node goes
// to the sink, and is no error of the handler.
namespace sparkd::daemon {

// Fetches a recipe's image and model, or one model, onto the nodes.
Result<> pull_assets(const ControlHandle& control, OnLoop<Fetches> fetches, const v1::PullRequest& request,
                     const WorkSink& sink);
// Lists, verifies, removes or prunes the nodes' models and images.
Result<> maintain_assets(const ControlHandle& control, const v1::MaintainAssetsRequest& request, const WorkSink& sink);

}  // namespace sparkd::daemon
