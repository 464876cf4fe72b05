#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"
#include "platform/result.h"

namespace sparkd::platform {

struct Endpoint {
  std::string host;  // IPv4, dotted.
  uint16_t port = 0;

  std::string text() const { return host + ":" + std::to_string(port); }
};

// Takes IPV4:PORT, localhost:PORT, or :PORT for every address.
Result<Endpoint> parse_endpoint(std::string_view text);
bool is_ipv4(const std::string& text);

struct LocalAddress {
  std::string interface;
  std::string ip;
  unsigned prefix_length = 0;
  bool up = false;
};
// IPv4 addresses, without those of container and virtual machine bridges, which lead to no other node.
std::vector<LocalAddress> local_addresses();
// All that it may send from to another host, IPv6 included. Sorted.
std::vector<std::string> sending_addresses();

// The interfaces behind which its containers are.
std::vector<std::string> container_bridges();

// The address that this machine would send from to reach `peer`. No packet is sent.
std::optional<std::string> source_address_for(const Endpoint& peer);

// Binds `endpoint` for a moment and returns the port, which the kernel chooses where it is 0.
Result<uint16_t> try_bind(const Endpoint& endpoint);
// Whether something listens on the port, on any address.
bool port_in_use(uint16_t port);
// Those that do, as the links in /proc/PID/fd name them. This never gets in the way of one that is about to.
std::vector<std::string> listening_sockets(uint16_t port);

// Without it, a lack of descriptors would make a server spin.
inline constexpr std::chrono::milliseconds kPauseAfterFailedAccept{50};

struct Listener {
  Fd socket;
  uint16_t port = 0;
};
Result<Listener> listen_tcp(const Endpoint& endpoint);
// With the address that it comes from. Unset if none is waiting.
std::pair<Fd, std::string> accept_tcp(const Listener& listener);

// The timeout also applies to each later read and write.
Result<Fd> connect_tcp(const Endpoint& endpoint, std::chrono::seconds timeout);
Result<Fd> connect_unix(const std::string& path);
// On failure errno tells why.
bool unix_socket_answers(const std::string& path);

}  // namespace sparkd::platform
