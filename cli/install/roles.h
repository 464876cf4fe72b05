#pragma once

#include <functional>

#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

namespace sparkd::cli {

// What the agent and the controller can do to their state folders while they are not running.
struct Roles {
  // Takes a token, a name and an address, and returns the node's name.
  std::function<Result<std::string>(const Path& folder, const std::string&, const std::string&, const std::string&)>
      join;
  std::function<Result<v1::BackupListing>(const Path& file)> list_backup;
  // Returns where the earlier state was moved to.
  std::function<Result<Path>(const Path& file, const Path& folder)> restore;
};

}  // namespace sparkd::cli
