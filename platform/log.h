#pragma once

#include <string_view>

#include <fmt/core.h>

// The daemons' own log, on standard error. Any thread.
namespace sparkd::platform {

enum class LogLevel : unsigned char { kInfo, kWarning };

void log(LogLevel level, std::string_view message);

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log(LogLevel::kInfo, fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log(LogLevel::kWarning, fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace sparkd::platform
