#pragma once

#include "platform/files.h"

// Reads and writes the files that a command line names. The functions block; any thread.
namespace sparkd::cli {

// Whether this is one of the console's commands, which see only copies of some of the user's files.
bool reads_copies();
// Returns the absolute path by which the user and the nodes know a file. For a copy, that is its original's.
Path original_path(const Path& path);

// A file that cannot be read is bad input.
Result<std::string> read_input(const Path& file, size_t limit = 16 * platform::kMiB);
// Replaces a file whole. A device or a pipe, such as /dev/stdout, is only written to.
Result<> write_output(const Path& file, std::string_view content);

}  // namespace sparkd::cli
