#include "platform/sockets.h"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <linux/inet_diag.h>
#include <linux/rtnetlink.h>
#include <linux/sock_diag.h>
#include <linux/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "platform/files.h"

namespace sparkd::platform {
namespace {

// These are the numbers in netinet/tcp.h, which cannot be included beside the kernel's header with the whole tcp_info.
constexpr uint32_t kEstablished = 1;
constexpr uint32_t kListening = 10;

// An older kernel gives less, and the rest stays zero.
template <typename T>
T read_as(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

TcpSocket parse_socket(std::string_view message) {
  const auto head = read_as<inet_diag_msg>(message);
  TcpSocket socket{.id = (uint64_t{head.id.idiag_cookie[1]} << 32U) | head.id.idiag_cookie[0],
                   .inode = head.idiag_inode,
                   .port = ntohs(head.id.idiag_sport),
                   .peer_port = ntohs(head.id.idiag_dport)};
  for (size_t at = sizeof head; at + sizeof(rtattr) <= message.size();) {
    const auto attribute = read_as<rtattr>(message.substr(at));
    if (attribute.rta_len < sizeof attribute) break;
    const std::string_view value = message.substr(at + sizeof attribute, attribute.rta_len - sizeof attribute);
    at += RTA_ALIGN(attribute.rta_len);
    if (attribute.rta_type == INET_DIAG_CGROUP_ID) socket.cgroup = read_as<uint64_t>(value);
    if (attribute.rta_type != INET_DIAG_INFO) continue;
    const auto info = read_as<tcp_info>(value);
    socket.sent_bytes = info.tcpi_bytes_acked;
    socket.sent_segments = info.tcpi_data_segs_out;
    socket.received_segments = info.tcpi_data_segs_in;
    socket.received_last = info.tcpi_data_segs_in > 0 &&
                           (info.tcpi_data_segs_out == 0 || info.tcpi_last_data_recv < info.tcpi_last_data_sent);
    socket.backed_up = info.tcpi_notsent_bytes > 0 && info.tcpi_unacked == 0;
  }
  return socket;
}

Result<> add_sockets(uint8_t family, uint32_t state, std::vector<TcpSocket>& sockets) {
  const Fd kernel(::socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
  struct {
    nlmsghdr head;
    inet_diag_req_v2 body;
  } request{{sizeof request, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST | NLM_F_DUMP},
            {family, IPPROTO_TCP, 1U << (INET_DIAG_INFO - 1U), 0, 1U << state}};
  if (!kernel || ::send(kernel.get(), &request, sizeof request, 0) < 0) return system_failure("list the sockets");
  for (std::string buffer(32768, '\0');;) {
    const ssize_t size = ::recv(kernel.get(), buffer.data(), buffer.size(), 0);
    if (size <= 0) return system_failure("list the sockets");
    for (std::string_view rest(buffer.data(), size); !rest.empty();) {
      const auto head = read_as<nlmsghdr>(rest);
      if (head.nlmsg_type == NLMSG_DONE) return {};
      if (head.nlmsg_type != SOCK_DIAG_BY_FAMILY) return fail("the kernel does not list its sockets");
      sockets.push_back(parse_socket(rest.substr(sizeof head, head.nlmsg_len - sizeof head)));
      rest.remove_prefix(std::min<size_t>(NLMSG_ALIGN(head.nlmsg_len), rest.size()));
    }
  }
}

Result<std::vector<TcpSocket>> sockets_in(uint32_t state) {
  std::vector<TcpSocket> sockets;
  TRY(add_sockets(AF_INET, state, sockets));
  TRY(add_sockets(AF_INET6, state, sockets));
  return sockets;
}

}  // namespace

Result<std::vector<TcpSocket>> tcp_listeners() {
  return sockets_in(kListening);
}

Result<std::vector<TcpSocket>> tcp_connections() {
  return sockets_in(kEstablished);
}

std::set<uint64_t> sockets_of(pid_t process) {
  const Path folder = fmt::format("/proc/{}/fd", process);
  std::set<uint64_t> inodes;
  for (const std::string& name : list_folder(folder)) {
    if (struct stat info{}; ::stat((folder / name).c_str(), &info) == 0 && S_ISSOCK(info.st_mode))
      inodes.insert(info.st_ino);
  }
  return inodes;
}

}  // namespace sparkd::platform
