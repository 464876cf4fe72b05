#pragma once

#include <string>
#include <vector>

#include "platform/result.h"

namespace sparkd::platform {

struct Route {
  std::string destination;  // IPv4, dotted.
  unsigned prefix_length = 0;
  std::string interface;  // Empty for one that has none, or several.
};

// Of every table, since VPNs keep theirs apart from the main one.
Result<std::vector<Route>> all_routes();

}  // namespace sparkd::platform
