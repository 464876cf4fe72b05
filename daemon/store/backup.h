#pragma once

#include <functional>
#include <string>

#include "daemon/control/controller.h"

// A backup is one SQLite file: the controller's database, with tables that hold its other files.
namespace sparkd::daemon {

// Hands it on piece by piece, until `write` returns false. Not for the loop's thread.
Result<> stream_backup(Controller& controller, const std::function<bool(std::string)>& write);

// Checks all of it, and changes nothing.
Result<v1::BackupListing> list_backup(const Path& file);

// Into the folder of a controller that is not running, which will start held. Returns the folder that the earlier
// state was moved to, if there was any.
Result<Path> restore_backup(const Path& file, const Path& state_folder);

}  // namespace sparkd::daemon
