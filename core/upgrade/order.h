#pragma once

#include <vector>

#include "platform/result.h"
#include "sparkd/v1/model.pb.h"

// Decides which nodes `sparkd upgrade` upgrades, with which package, and in which order. Pure; any thread.
namespace sparkd::core {

struct Package {
  std::string file;
  std::string version;       // As the program prints it.
  std::string architecture;  // As Debian names it.
};

struct NodeUpgrade {
  std::string node;
  std::string from;
  const Package* package = nullptr;  // Null if the node has the version already.
};

// Refuses at once whatever would stop the upgrade halfway. The head comes last: a bad package then shows while the
// controller can still tell of it, and before the database has been migrated.
Result<std::vector<NodeUpgrade>> order_upgrades(const v1::ClusterStatus& status, const std::vector<Package>& packages);

}  // namespace sparkd::core
