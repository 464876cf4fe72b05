#include "platform/net.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <iterator>
#include <memory>
#include <set>
#include <sstream>

#include "platform/files.h"

namespace sparkd::platform {
namespace {

sockaddr_in to_address(const Endpoint& endpoint) {
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(endpoint.port)};
  ::inet_pton(AF_INET, endpoint.host.c_str(), &address.sin_addr);
  return address;
}

std::string to_text(const in_addr& address) {
  std::array<char, INET_ADDRSTRLEN> text{};
  return ::inet_ntop(AF_INET, &address, text.data(), text.size());
}

template <typename Address>
sockaddr* generic(Address& address) {
  return reinterpret_cast<sockaddr*>(&address);
}

// Binds a socket as servers do, so that a connection in TIME_WAIT does not count as a user of the port.
template <typename Address>
Fd bound_socket(int family, Address address) {
  Fd fd(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const int on = 1;
  if (!fd || ::setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0) return {};
  if (::bind(fd.get(), generic(address), sizeof address) != 0) return {};
  return fd;
}

// Docker names its networks' bridges by 12 digits. br-lan and the like are the owner's, and lead to other hosts.
bool is_virtual_bridge(std::string_view name) {
  constexpr size_t kDockerNameSize = 15;
  constexpr std::array<std::string_view, 5> kPrefixes{"docker", "virbr", "cni", "lxdbr", "podman"};
  return std::ranges::any_of(kPrefixes, [&](std::string_view prefix) { return name.starts_with(prefix); }) ||
         (name.starts_with("br-") && name.size() == kDockerNameSize &&
          name.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos);
}

template <typename Visit>
void for_each_interface(Visit visit) {
  ifaddrs* list = nullptr;
  if (::getifaddrs(&list) != 0) return;
  const std::unique_ptr<ifaddrs, decltype(&::freeifaddrs)> owner(list, ::freeifaddrs);
  for (const ifaddrs* it = list; it != nullptr; it = it->ifa_next) visit(*it);
}

}  // namespace

bool is_ipv4(const std::string& text) {
  in_addr address{};
  return ::inet_pton(AF_INET, text.c_str(), &address) == 1;
}

Result<Endpoint> parse_endpoint(std::string_view text) {
  const size_t colon = text.rfind(':');
  Endpoint endpoint{std::string(text.substr(0, colon))};
  if (endpoint.host.empty()) endpoint.host = "0.0.0.0";
  if (endpoint.host == "localhost") endpoint.host = "127.0.0.1";
  const std::string_view port = colon == std::string_view::npos ? "" : text.substr(colon + 1);
  const auto [end, error] = std::from_chars(port.begin(), port.end(), endpoint.port);
  if (error != std::errc() || end != port.end() || !is_ipv4(endpoint.host)) {
    return bad_input(fmt::format("`{}` is not an IPv4 address and a port", text), "write it like 127.0.0.1:7433");
  }
  return endpoint;
}

std::vector<LocalAddress> local_addresses() {
  std::vector<LocalAddress> addresses;
  for_each_interface([&](const ifaddrs& it) {
    if (it.ifa_addr == nullptr || it.ifa_addr->sa_family != AF_INET || is_virtual_bridge(it.ifa_name)) return;
    const std::string_view label = it.ifa_name;
    const in_addr mask = reinterpret_cast<const sockaddr_in*>(it.ifa_netmask)->sin_addr;
    addresses.push_back({.interface = std::string(label.substr(0, label.find(':'))),
                         .ip = to_text(reinterpret_cast<const sockaddr_in*>(it.ifa_addr)->sin_addr),
                         .prefix_length = static_cast<unsigned>(std::popcount(mask.s_addr)),
                         .up = (it.ifa_flags & IFF_RUNNING) != 0});
  });
  return addresses;
}

std::vector<std::string> sending_addresses() {
  std::set<std::string> found;
  for_each_interface([&](const ifaddrs& it) {
    if (it.ifa_addr == nullptr || (it.ifa_flags & IFF_LOOPBACK) != 0 || is_virtual_bridge(it.ifa_name) ||
        std::string_view(it.ifa_name).starts_with("veth"))
      return;
    if (it.ifa_addr->sa_family == AF_INET)
      found.insert(to_text(reinterpret_cast<const sockaddr_in*>(it.ifa_addr)->sin_addr));
    if (std::array<char, INET6_ADDRSTRLEN> text{}; it.ifa_addr->sa_family == AF_INET6)
      found.insert(::inet_ntop(AF_INET6, &reinterpret_cast<const sockaddr_in6*>(it.ifa_addr)->sin6_addr, text.data(),
                               text.size()));
  });
  return {found.begin(), found.end()};
}

std::vector<std::string> container_bridges() {
  std::set<std::string> found;
  for_each_interface([&](const ifaddrs& it) {
    if (is_virtual_bridge(it.ifa_name)) found.emplace(it.ifa_name);
  });
  return {found.begin(), found.end()};
}

std::optional<std::string> source_address_for(const Endpoint& peer) {
  const Fd fd(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = to_address(peer);
  socklen_t size = sizeof address;
  if (::connect(fd.get(), generic(address), size) != 0 || ::getsockname(fd.get(), generic(address), &size) != 0) {
    return std::nullopt;
  }
  return to_text(address.sin_addr);
}

Result<uint16_t> try_bind(const Endpoint& endpoint) {
  sockaddr_in address = to_address(endpoint);
  socklen_t size = sizeof address;
  const Fd fd = bound_socket(AF_INET, address);
  if (!fd || ::getsockname(fd.get(), generic(address), &size) != 0) {
    return system_failure("listen on " + endpoint.text());
  }
  return ntohs(address.sin_port);
}

bool port_in_use(uint16_t port) {
  if (!bound_socket(AF_INET, to_address({"0.0.0.0", port})) && errno == EADDRINUSE) return true;
  const sockaddr_in6 any{.sin6_family = AF_INET6, .sin6_port = htons(port)};
  return !bound_socket(AF_INET6, any) && errno == EADDRINUSE;
}

std::vector<std::string> listening_sockets(uint16_t port) {
  constexpr size_t kInode = 9;
  std::vector<std::string> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::istringstream lines(read_file(table).value_or(""));
    for (std::string line; std::getline(lines, line);) {
      std::istringstream fields(line);
      const std::vector<std::string> words{std::istream_iterator<std::string>(fields), {}};
      if (words.size() > kInode && words[1].ends_with(fmt::format(":{:04X}", port)) && words[3] == "0A")
        sockets.push_back(fmt::format("socket:[{}]", words[kInode]));
    }
  }
  return sockets;
}

Result<Listener> listen_tcp(const Endpoint& endpoint) {
  sockaddr_in address = to_address(endpoint);
  socklen_t size = sizeof address;
  Fd fd = bound_socket(AF_INET, address);
  if (!fd || ::listen(fd.get(), SOMAXCONN) != 0 || ::getsockname(fd.get(), generic(address), &size) != 0 ||
      ::fcntl(fd.get(), F_SETFL, O_NONBLOCK) != 0)
    return system_failure("listen on " + endpoint.text());
  return Listener{std::move(fd), ntohs(address.sin_port)};
}

std::pair<Fd, std::string> accept_tcp(const Listener& listener) {
  sockaddr_in address{};
  socklen_t size = sizeof address;
  Fd fd(::accept4(listener.socket.get(), generic(address), &size, SOCK_CLOEXEC));
  return {std::move(fd), to_text(address.sin_addr)};
}

Result<Fd> connect_tcp(const Endpoint& endpoint, std::chrono::seconds timeout) {
  Fd fd(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit{.tv_sec = timeout.count()};
  ::setsockopt(fd.get(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  ::setsockopt(fd.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  sockaddr_in address = to_address(endpoint);
  if (::connect(fd.get(), generic(address), sizeof address) == 0) return fd;
  if (errno == EINPROGRESS) errno = ETIMEDOUT;
  return system_failure("connect to " + endpoint.text());
}

Result<Fd> connect_unix(const std::string& path) {
  Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  if (::connect(fd.get(), generic(address), sizeof address) != 0) return system_failure("connect", path);
  return fd;
}

bool unix_socket_answers(const std::string& path) {
  const Fd fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  return ::connect(fd.get(), generic(address), sizeof address) == 0 || errno == EAGAIN;
}

}  // namespace sparkd::platform
