#include "platform/ethernet.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

namespace sparkd::platform {

FrameSocket::FrameSocket()
    : socket_(::socket(AF_PACKET, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, htons(ETH_P_802_EX1))) {}

bool FrameSocket::can_use(const std::string& interface) const {
  ifreq request{};
  interface.copy(+request.ifr_name, IFNAMSIZ - 1);
  // InfiniBand's own links carry no Ethernet frames.
  return socket_ && ::ioctl(socket_.get(), SIOCGIFHWADDR, &request) == 0 &&
         request.ifr_hwaddr.sa_family == ARPHRD_ETHER;
}

void FrameSocket::send(const Frame& frame) const {
  sockaddr_ll to{.sll_family = AF_PACKET,
                 .sll_protocol = htons(ETH_P_802_EX1),
                 .sll_ifindex = static_cast<int>(::if_nametoindex(frame.interface.c_str())),
                 .sll_halen = ETH_ALEN};
  std::ranges::copy(frame.peer.size() == ETH_ALEN ? frame.peer : std::string(ETH_ALEN, '\xff'), +to.sll_addr);
  ::sendto(socket_.get(), frame.payload.data(), frame.payload.size(), 0, reinterpret_cast<sockaddr*>(&to), sizeof to);
}

std::optional<FrameSocket::Frame> FrameSocket::receive() const {
  std::array<char, 128> payload{};
  sockaddr_ll from{};
  socklen_t size = sizeof from;
  const ssize_t count =
      ::recvfrom(socket_.get(), payload.data(), payload.size(), 0, reinterpret_cast<sockaddr*>(&from), &size);
  if (count < 0) return std::nullopt;
  std::array<char, IF_NAMESIZE> name{};
  ::if_indextoname(from.sll_ifindex, name.data());
  return Frame{name.data(), {+from.sll_addr, from.sll_addr + ETH_ALEN}, {payload.data(), static_cast<size_t>(count)}};
}

}  // namespace sparkd::platform
