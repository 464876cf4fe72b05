#pragma once

#include <functional>
#include <string>

#include "platform/files.h"
#include "sparkd/v1/client.pb.h"

// Backups. A backup is one SQLite file: the controller's database, with tables that hold its other files. These
// functions block on the disk, so the loop must not call them.
namespace sparkd::daemon {

// Makes a backup while the controller runs, and passes it to `write` piece by piece until that returns false.
Result<> stream_backup(const Path& state_folder, const std::function<bool(std::string_view)>& write);

// Verifies the whole backup and describes it, without changing anything.
Result<v1::BackupListing> list_backup(const Path& file);

// Restores into the folder of a controller that is not running, and that will then start held. Returns the folder that
// the earlier state was moved to, if there was any.
Result<Path> restore_backup(const Path& file, const Path& state_folder);

}  // namespace sparkd::daemon
