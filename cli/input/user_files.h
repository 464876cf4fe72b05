#pragma once

#include "platform/files.h"

// Reads and writes the files that a command line names. The functions block; any thread.
namespace sparkd::cli {

// Returns the absolute path by which the user and the nodes know a file. The console's commands read copies, and so
// get the path of the original.
Path original_path(const Path& path);

// A file that cannot be read is bad input.
Result<std::string> read_input(const Path& file, size_t limit = 16 * platform::kMiB);
// Replaces a file whole. A device or a pipe, such as /dev/stdout, is only written to.
Result<> write_output(const Path& file, std::string_view content);

}  // namespace sparkd::cli
