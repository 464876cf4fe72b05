#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"
#include "platform/result.h"

// Reads, writes, locks and watches files and folders. Calls block on the disk; any thread.
namespace sparkd {
using Path = std::filesystem::path;
}

namespace sparkd::platform {

inline constexpr size_t kMiB = size_t{1} << 20U;

// A file longer than `limit` bytes is an error.
Result<std::string> read_file(const Path& path, size_t limit = 16 * kMiB);
// Reads the first line without blanks around it, as for a sysfs attribute. Returns "" if there is no such file.
std::string read_attribute(const Path& path);
// Reads an open file from its start, whatever its position. Returns "" on an error.
std::string read_from_start(const Fd& file);
// Refuses what a later version has stored.
Result<> check_format(int64_t found, int64_t known, const Path& file);

Result<> write_file(const Path& path, std::string_view content, mode_t mode = 0600);
// After a crash or a power cut, `path` has its old content or the new, whole.
Result<> write_file_durably(const Path& path, std::string_view content, mode_t mode = 0600);

// Makes missing parents too. An existing folder keeps its mode.
Result<> make_folder(const Path& path, mode_t mode = 0700);
Result<> remove_tree(const Path& path);
// Moves `fresh` to `path`, and removes what was there.
Result<> replace_folder(const Path& path, const Path& fresh);
bool exists(const Path& path);
bool is_folder(const Path& path);
// Returns the sorted names in a folder, or none if it cannot be read.
std::vector<std::string> list_folder(const Path& path);

// Keeps other processes out of a state folder for as long as the result lives. `role` names the holder in the error.
Result<Fd> lock_folder(const Path& folder, std::string_view role);
std::optional<pid_t> lock_holder(const Path& folder);
// Waits for an exclusive lock on the folder, which is held for as long as the result lives.
Result<Fd> await_folder_lock(const Path& folder);

// Returns a descriptor that becomes readable when `path`, or a file directly inside it, changes. The descriptor is
// unset if the kernel has no watch to spare, so wait on it with a timeout.
Fd watch_changes(const Path& path);
void drain_changes(const Fd& watch);

// A name for a Unix socket that fits in sockaddr_un however long its path is. The name is valid while this object
// lives.
struct SocketName {
  Fd folder;
  std::string path;
};
Result<SocketName> short_socket_name(const Path& socket);

}  // namespace sparkd::platform
