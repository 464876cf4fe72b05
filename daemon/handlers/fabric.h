#pragma once

#include <functional>

#include "core/health/link_monitor.h"
#include "daemon/control/control_handle.h"

// The handlers of `sparkd fabric`. They block, so the loop must not call them.
namespace sparkd::daemon {

Result<v1::FabricSetup> set_up_fabric(const ControlHandle& control, const v1::SetupRequest& request);

// The client's end of a test of the links.
struct LinkSink {
  std::function<bool(const v1::LinkResult&)> write;
  std::function<bool()> cancelled;
};
// Tests one link after another, and stores each result with the node that sent.
Result<> test_links(const ControlHandle& control, OnLoop<core::LinkMonitor> links, const v1::LinksRequest& request,
                    const LinkSink& sink);

}  // namespace sparkd::daemon
