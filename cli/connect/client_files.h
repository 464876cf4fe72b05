#pragma once

#include "core/connect/clients.h"
#include "platform/files.h"

// Reads and writes the files of the clients that `connect` sets up. Main thread only.
namespace sparkd::cli {

Path path_of(const core::ClientFile& file);
// Such settings are the user's, so they are left as they are.
void warn_of_overrides(const core::ClientFile& file);

struct MergedFile {
  Path path;
  std::optional<std::string> before;  // Unset if there is no such file.
  std::string after;
};
Result<MergedFile> merge_into(const Path& path, const core::ClientFile& file);
// Keeps a copy of the old file, and returns its path. That is empty if there was none, or if nothing changes.
Result<Path> save(const MergedFile& file);

// Fails unless the client's program is on the PATH.
Result<> check_installed(const core::ClientSetup& setup);
// Replaces this process with the client, and so returns only an error.
Result<> start_client(const core::ClientSetup& setup, const core::Strings& given);

}  // namespace sparkd::cli
