#include "platform/discovery.h"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "platform/clock.h"

namespace sparkd::platform {
namespace {

void send_datagram(const Fd& socket, const std::string& text, const sockaddr_in& to) {
  ::sendto(socket.get(), text.data(), text.size(), MSG_DONTWAIT, reinterpret_cast<const sockaddr*>(&to), sizeof to);
}

// Returns the sender of the next datagram, if its text is `expected`.
std::optional<sockaddr_in> sender_of(const Fd& socket, const std::string& expected) {
  std::string text(expected.size() + 1, '\0');
  sockaddr_in from{};
  socklen_t size = sizeof from;
  const ssize_t count =
      ::recvfrom(socket.get(), text.data(), text.size(), MSG_DONTWAIT, reinterpret_cast<sockaddr*>(&from), &size);
  return count >= 0 && text.substr(0, count) == expected ? std::optional(from) : std::nullopt;
}

}  // namespace

// The answer differs from the question, so that two servers cannot be set to answer each other.
Result<std::jthread> answer_discovery(uint16_t port, std::string name) {
  Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const sockaddr_in any{.sin_family = AF_INET, .sin_port = htons(port)};
  if (!socket || ::bind(socket.get(), reinterpret_cast<const sockaddr*>(&any), sizeof any) != 0)
    return system_failure("listen on UDP port " + std::to_string(port));
  return std::jthread([socket = std::move(socket), name = std::move(name)](const std::stop_token& stop) {
    while (wait_readable(socket.get(), stop, std::chrono::hours(1)) != Wake::kStopped) {
      if (const auto asker = sender_of(socket, "?" + name)) send_datagram(socket, "!" + name, *asker);
    }
  });
}

std::vector<Endpoint> discover(uint16_t port, const std::string& name, std::chrono::milliseconds timeout) {
  constexpr unsigned kMaxPrefixLength = 30;
  constexpr size_t kMaxAnswers = 4;
  const Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  ::setsockopt(socket.get(), SOL_SOCKET, SO_BROADCAST, &on, sizeof on);
  for (const LocalAddress& address : local_addresses()) {
    if (address.interface == "lo" || address.prefix_length > kMaxPrefixLength) continue;
    const in_addr_t broadcast = ::inet_addr(address.ip.c_str()) | htonl(UINT32_MAX >> address.prefix_length);
    send_datagram(socket, "?" + name, {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {broadcast}});
  }
  std::vector<Endpoint> found;
  for (const auto until = monotonic_time() + timeout; monotonic_time() < until && found.size() < kMaxAnswers;) {
    wait_readable(socket.get(), {}, std::max(until - monotonic_time(), std::chrono::milliseconds(1)));
    const auto server = sender_of(socket, "!" + name);
    if (!server) continue;
    std::array<char, INET_ADDRSTRLEN> host{};
    ::inet_ntop(AF_INET, &server->sin_addr, host.data(), host.size());
    if (std::ranges::count(found, std::string(host.data()), &Endpoint::host) == 0) found.push_back({host.data(), port});
  }
  return found;
}

}  // namespace sparkd::platform
