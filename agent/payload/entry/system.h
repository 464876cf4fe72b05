#pragma once

#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// Thin wrappers of the C library. The program has one thread. Any error is thrown, and main() prints it and exits 1.
namespace entry {

using Path = std::filesystem::path;
using Strings = std::vector<std::string>;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Throws "cannot ACTION" with errno's text, unless the call has succeeded.
void check(bool succeeded, const std::string& action);
// Writes "sparkd: TEXT" to the rank's log at once.
void say(const std::string& text, std::FILE* stream = stderr);

// Returns an empty text for a variable that is not set.
std::string variable(const std::string& name);
std::string required_variable(const std::string& name);
void set_variable(const std::string& name, const std::string& value);

File open_file(const Path& path, const char* mode);
// The result is null if the file cannot be read, and then it holds no fields.
File open_if_readable(const Path& path);
// Returns the bytes before the next `end`, or nothing if the file ends first.
std::optional<std::string> read_field(const File& file, char end);
Strings read_fields(const File& file, char end);

// Merges the content of one folder into another, as `cp -RP FROM/. TO` does.
void copy_folder(const Path& from, const Path& to);

}  // namespace entry
