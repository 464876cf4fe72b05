#pragma once

#include <string>
#include <vector>

#include "platform/result.h"

// Reads the kernel's IPv4 routes. Any thread.
namespace sparkd::platform {

struct Route {
  std::string destination;  // A dotted IPv4 address.
  unsigned prefix_length = 0;
  std::string interface;  // Empty if the route has no interface, or several.
};

// Returns the routes of every table, since VPNs keep theirs apart from the main one.
Result<std::vector<Route>> all_routes();

}  // namespace sparkd::platform
