#include "agent/payload/entry/system.h"

#include <sys/sendfile.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace entry {
namespace {

namespace fs = std::filesystem;

// fs::copy_file would double the program's size, and would take an overwritten program's mode away.
void copy_content(const Path& from, const Path& to) {
  const bool is_new = !fs::exists(to);
  const File source = open_file(from, "re");
  const File target = open_file(to, "we");
  ssize_t count = 1;
  while (count > 0) count = ::sendfile(::fileno(target.get()), ::fileno(source.get()), nullptr, size_t{1} << 30U);
  check(count == 0, "write " + to.native());
  if (is_new) fs::permissions(to, fs::status(from).permissions());
}

}  // namespace

void check(bool succeeded, const std::string& action) {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), "cannot " + action);
}

void say(const std::string& text, std::FILE* stream) {
  ::dprintf(::fileno(stream), "sparkd: %s\n", text.c_str());
}

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value != nullptr ? value : "";
}

std::string required_variable(const std::string& name) {
  if (variable(name).empty()) throw std::runtime_error(name + " is not set");
  return variable(name);
}

void set_variable(const std::string& name, const std::string& value) {
  ::setenv(name.c_str(), value.c_str(), 1);
}

File open_file(const Path& path, const char* mode) {
  File file(std::fopen(path.c_str(), mode), std::fclose);
  check(file != nullptr, "open " + path.native());
  return file;
}

File open_if_readable(const Path& path) {
  return {std::fopen(path.c_str(), "re"), std::fclose};
}

std::optional<std::string> read_field(const File& file, char end) {
  std::string field;
  for (int byte = 0; file && (byte = std::getc(file.get())) != EOF; field += static_cast<char>(byte)) {
    if (byte == end) return field;
  }
  return std::nullopt;
}

Strings read_fields(const File& file, char end) {
  Strings fields;
  while (const std::optional<std::string> field = read_field(file, end)) fields.push_back(*field);
  return fields;
}

void copy_folder(const Path& from, const Path& to) {
  fs::create_directories(to);
  for (const fs::directory_entry& source : fs::directory_iterator(from)) {
    const Path target = to / source.path().filename();
    if (source.is_symlink()) {
      fs::remove(target);
      fs::copy_symlink(source, target);
    } else if (source.is_directory()) {
      copy_folder(source, target);
    } else {
      copy_content(source, target);
    }
  }
}

}  // namespace entry
