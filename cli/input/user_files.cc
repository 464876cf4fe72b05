#include "cli/input/user_files.h"

#include <fcntl.h>

#include "core/model/protocol.h"
#include "platform/process.h"

namespace sparkd::cli {

bool reads_copies() {
  return platform::environment_variable(core::kCopiedFolderVariable).has_value();
}

Path original_path(const Path& path) {
  std::error_code ignored;
  std::string whole = std::filesystem::absolute(path, ignored);
  const std::string here = std::filesystem::current_path(ignored);
  if (const auto original = platform::environment_variable(core::kCopiedFolderVariable);
      original && (whole + "/").starts_with(here + "/"))
    whole.replace(0, here.size(), *original);
  return whole;
}

Result<std::string> read_input(const Path& file, size_t limit) {
  Result<std::string> bytes = platform::read_file(file, limit);
  return bytes ? bytes : bad_input(bytes.error().cause, bytes.error().remedy, file);
}

Result<> write_output(const Path& file, std::string_view content) {
  namespace fs = std::filesystem;
  std::error_code ignored;
  const Path path = fs::absolute(file, ignored).lexically_normal();
  const fs::file_status old = fs::status(path, ignored);
  if (!fs::is_other(old) && path.parent_path() != "/dev" && path.parent_path() != "/dev/fd")
    return platform::write_file_durably(path, content,
                                        fs::is_regular_file(old) ? static_cast<mode_t>(old.permissions()) : 0644);
  const platform::Fd stream(::open(path.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!stream) return platform::system_failure("write the file", file.native());
  return at(file, platform::write_all(stream.get(), content));
}

}  // namespace sparkd::cli
