#pragma once

#include "core/assets/choice.h"
#include "daemon/control/controller.h"

// Tells a node what to get and where from, by asking the others. It keeps nothing, so a controller that starts again
// loses nothing. Not for the loop's thread.
namespace sparkd::daemon {

Result<v1::Identification> identify_asset(Controller& controller, const std::string& node,
                                          const v1::AssetRequest& request);
Result<v1::Sources> locate_asset(Controller& controller, const std::string& node, const v1::AssetRequest& request);

// What the nodes that answer have. For an image, only those that could run it in place of `node`.
core::AssetCopies ask_holders(Controller& controller, const std::string& node, const v1::AssetRequest& request);

}  // namespace sparkd::daemon
