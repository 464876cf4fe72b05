#include "platform/fd.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <system_error>

namespace sparkd::platform {

Fd::~Fd() {
  if (fd_ >= 0) ::close(fd_);
}

Failure system_failure(std::string_view action, std::string_view place) {
  const int code = errno;
  std::string remedy;
  if (code == ENOSPC || code == EDQUOT) remedy = "free some disk space";
  if (code == EACCES || code == EPERM) remedy = "run as the user who owns it, or change its permissions";
  if (code == ENOENT || code == ENOTDIR) remedy = "check the path";
  if (code == EROFS) remedy = "use a writable folder";
  return fail(fmt::format("cannot {}: {}", action, std::generic_category().message(code)), remedy, std::string(place));
}

Result<> write_all(int fd, std::string_view data) {
  while (!data.empty()) {
    const ssize_t written = ::write(fd, data.data(), data.size());
    if (written < 0 && errno == EINTR) continue;
    if (written < 0) return system_failure("write");
    data.remove_prefix(static_cast<size_t>(written));
  }
  return {};
}

Wake wait_readable(int fd, const std::stop_token& stop, std::optional<std::chrono::milliseconds> timeout) {
  const Fd stopped(::eventfd(0, EFD_CLOEXEC));
  const std::stop_callback on_stop(stop, [&] { ::eventfd_write(stopped.get(), 1); });
  std::array<pollfd, 2> fds{{{fd, POLLIN, 0}, {stopped.get(), POLLIN, 0}}};
  while (::poll(fds.data(), fds.size(), timeout ? static_cast<int>(timeout->count()) : -1) < 0 && errno == EINTR) {
  }
  if (stop.stop_requested()) return Wake::kStopped;
  return fds[0].revents != 0 ? Wake::kReadable : Wake::kTimeout;
}

bool pause(const std::stop_token& stop, std::chrono::milliseconds duration) {
  return wait_readable(-1, stop, duration) != Wake::kStopped;
}

Result<std::pair<Fd, Fd>> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) return system_failure("make a pipe");
  return std::pair(Fd(ends[0]), Fd(ends[1]));
}

std::optional<std::string> read_some(int fd, const std::stop_token& stop) {
  std::string data(65536, '\0');
  while (wait_readable(fd, stop) != Wake::kStopped) {
    const ssize_t count = ::read(fd, data.data(), data.size());
    if (count > 0) return data.substr(0, count);
    if (count == 0 || (errno != EAGAIN && errno != EINTR)) break;
  }
  return std::nullopt;
}

void write_until(int fd, std::string_view data, const std::stop_token& stop) {
  while (!data.empty() && !stop.stop_requested()) {
    const ssize_t count = ::write(fd, data.data(), data.size());
    if (count >= 0) {
      data.remove_prefix(count);
    } else if (pollfd room{fd, POLLOUT}; (errno != EAGAIN && errno != EINTR) || ::poll(&room, 1, 100) < 0) {
      return;
    }
  }
}

}  // namespace sparkd::platform
