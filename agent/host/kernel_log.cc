#include "agent/host/kernel_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/text/text.h"
#include "platform/clock.h"

namespace sparkd::agent {

bool KernelLog::drain(const std::function<void(const std::string&)>& each) {
  constexpr std::chrono::milliseconds kMaxDrainTime{500};  // A driver may flood the log.
  if (!log_) log_ = platform::Fd(::open(file_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!log_) return false;
  std::array<char, 8192> buffer{};  // The kernel gives whole records only.
  for (const auto deadline = platform::monotonic_time() + kMaxDrainTime; platform::monotonic_time() < deadline;) {
    const ssize_t count = ::read(log_.get(), buffer.data(), buffer.size());
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;  // EPIPE: unread lines were overwritten.
    if (count <= 0) break;
    std::ranges::for_each(core::take_lines(unfinished_, {buffer.data(), static_cast<size_t>(count)}), each);
    unfinished_.resize(std::min(unfinished_.size(), buffer.size()));
  }
  return true;
}

}  // namespace sparkd::agent
