#include "platform/service.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstdlib>

#include "platform/process.h"

namespace sparkd::platform {
namespace {

// Not sd_notify(): libsystemd would bring more shared libraries into every agent, for one datagram.
void notify(std::string_view message) {
  const std::string name = environment_variable("NOTIFY_SOCKET").value_or("");
  sockaddr_un address{.sun_family = AF_UNIX};
  if (name.empty() || name.size() >= sizeof address.sun_path) return;
  name.copy(address.sun_path, name.size());
  if (name.front() == '@') address.sun_path[0] = 0;
  const Fd socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ::sendto(socket.get(), message.data(), message.size(), MSG_DONTWAIT | MSG_NOSIGNAL,
           reinterpret_cast<const sockaddr*>(&address),
           static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + name.size()));
}

}  // namespace

void announce_ready(Loop& loop) {
  notify("READY=1");
  const std::chrono::microseconds limit(
      std::strtoll(environment_variable("WATCHDOG_USEC").value_or("0").c_str(), nullptr, 10));
  const auto period = std::chrono::duration_cast<std::chrono::milliseconds>(limit / 4);
  if (period.count() > 0) loop.every(period, [] { notify("WATCHDOG=1"); });
}

void announce_stopping() {
  notify("STOPPING=1");
}

}  // namespace sparkd::platform
