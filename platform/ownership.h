#pragma once

#include <sys/types.h>

#include <vector>

#include "platform/files.h"

// Sets who owns and may use the files that root makes for a user. Calls block on the disk; any thread.
namespace sparkd::platform {

// Gives what root owns below `folder` to the folder's owner. This follows no link, and does nothing unless we are root.
void chown_to_folder_owner(const Path& folder);

// Makes the folder and its missing parents, each owned like the folder that holds it.
Result<> make_owned_folder(const Path& folder);

// Leaves `path` to its owner, and gives `users` the permission bits `granted`, by an access control list. Unlike a new
// group, that holds for sessions that are already open.
Result<> set_acl(const Path& path, const std::vector<uid_t>& users, unsigned granted);

}  // namespace sparkd::platform
