#pragma once

#include <functional>

#include "daemon/control/controller.h"

// Not for the loop's thread.
namespace sparkd::daemon {

Result<v1::FabricSetup> set_up_fabric(Controller& controller, const v1::SetupRequest& request);

struct LinkSink {
  std::function<void(const v1::LinkResult&)> write;
  std::function<bool()> cancelled;
};
// One link after the other. Each result is remembered by its sender's node.
Result<> test_links(Controller& controller, const v1::LinksRequest& request, const LinkSink& sink);

}  // namespace sparkd::daemon
