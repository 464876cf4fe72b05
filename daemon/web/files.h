#pragma once

#include <optional>
#include <string_view>

namespace sparkd::daemon {

// Returns one of the files in console/, or the plotting library, which are compiled in. Any thread.
std::optional<std::string_view> console_file(std::string_view name);

}  // namespace sparkd::daemon
