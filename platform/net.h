#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "platform/fd.h"
#include "platform/result.h"

// This machine's addresses and ports, and blocking TCP and Unix sockets. Any thread.
namespace sparkd::platform {

struct Endpoint {
  std::string host;  // A dotted IPv4 address.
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
// Returns the IPv4 addresses, without those of container and virtual machine bridges, which lead to no other node.
std::vector<LocalAddress> local_addresses();
// Returns, sorted, every IPv4 and IPv6 address from which this machine may send to another host.
std::vector<std::string> sending_addresses();

// Returns the interfaces behind which this machine's containers are.
std::vector<std::string> container_bridges();

// Returns the address that this machine would send from to reach `peer`. No packet is sent.
std::optional<std::string> source_address_for(const Endpoint& peer);

// Binds `endpoint` for a moment and returns the port, which the kernel chooses where it is 0.
Result<uint16_t> try_bind(const Endpoint& endpoint);
// Returns whether something listens on the port, on any address.
bool port_in_use(uint16_t port);
// Returns the sockets that listen on the port, as the links in /proc/PID/fd name them. Unlike port_in_use, this binds
// nothing, so it never gets in the way of a server that is starting.
std::vector<std::string> listening_sockets(uint16_t port);

// Without this pause, a lack of descriptors would make a server spin.
inline constexpr std::chrono::milliseconds kPauseAfterFailedAccept{50};

struct Listener {
  Fd socket;
  uint16_t port = 0;
};
Result<Listener> listen_tcp(const Endpoint& endpoint);
// Returns the next connection and its peer's address. The descriptor is unset if none is waiting.
std::pair<Fd, std::string> accept_tcp(const Listener& listener);

// The timeout also applies to each later read and write.
Result<Fd> connect_tcp(const Endpoint& endpoint, std::chrono::seconds timeout);
Result<Fd> connect_unix(const std::string& path);
// Returns whether a server listens on the socket. If not, errno tells why.
bool unix_socket_answers(const std::string& path);

}  // namespace sparkd::platform
