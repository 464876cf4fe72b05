#include "agent/payload/nccl_probe/nccl_log.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace nccl_probe {

NcclLog::NcclLog() : file_(::memfd_create("nccl-log", 0)) {
  Text name{};
  if (std::snprintf(name.data(), name.size(), "/proc/self/fd/%d", file_) < 0) return;
  ::setenv("NCCL_DEBUG_FILE", name.data(), 1);
  ::setenv("NCCL_DEBUG", "INFO", 1);
  ::setenv("NCCL_DEBUG_SUBSYS", "INIT,NET", 1);
}

NcclLog::Text NcclLog::rest_of_line(const char* start) const {
  static std::array<char, size_t{1} << 20U> log;
  log[std::max<ssize_t>(0, ::pread(file_, log.data(), log.size() - 1, 0))] = '\0';
  Text text{};
  if (const char* found = std::strstr(log.data(), start)) {
    found += std::strlen(start);
    std::copy_n(found, std::min(std::strcspn(found, "\n"), text.size() - 1), text.begin());
  }
  return text;
}

NcclLog::Text NcclLog::transport() const {
  Text name = rest_of_line("NCCL INFO Using network ");
  std::ranges::replace(name, ' ', '_');
  return name;
}

NcclLog::Text NcclLog::first_warning() const {
  return rest_of_line("NCCL WARN ");
}

}  // namespace nccl_probe
