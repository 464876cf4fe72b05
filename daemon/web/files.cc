#include "daemon/web/files.h"

#include <map>

namespace sparkd::daemon {

std::optional<std::string_view> console_file(std::string_view name) {
  static const std::map<std::string_view, std::string_view> files{
#include "console_files.inc"
  };
  const auto found = files.find(name);
  return found != files.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace sparkd::daemon
