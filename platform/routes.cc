#include "platform/routes.h"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <sys/socket.h>

#include <array>
#include <cstring>
#include <string_view>

#include "platform/fd.h"

namespace sparkd::platform {
namespace {

template <typename T>
T read_as(std::string_view bytes) {
  T value{};
  std::memcpy(&value, bytes.data(), std::min(sizeof value, bytes.size()));
  return value;
}

// Messages and attributes both start on multiples of four.
std::string_view skip(std::string_view bytes, size_t count) {
  return bytes.substr(std::min(bytes.size(), (count + 3) / 4 * 4));
}

Route parse_route(std::string_view message) {
  in_addr destination{};
  std::array<char, IF_NAMESIZE> interface{};
  for (std::string_view rest = skip(message, sizeof(rtmsg)); read_as<rtattr>(rest).rta_len >= sizeof(rtattr);) {
    const auto attribute = read_as<rtattr>(rest);
    if (attribute.rta_type == RTA_DST) destination = read_as<in_addr>(skip(rest, sizeof attribute));
    if (attribute.rta_type == RTA_OIF)
      ::if_indextoname(read_as<unsigned>(skip(rest, sizeof attribute)), interface.data());
    rest = skip(rest, attribute.rta_len);
  }
  std::array<char, INET_ADDRSTRLEN> text{};
  return {::inet_ntop(AF_INET, &destination, text.data(), text.size()), read_as<rtmsg>(message).rtm_dst_len,
          interface.data()};
}

}  // namespace

Result<std::vector<Route>> all_routes() {
  struct Request {
    nlmsghdr header{
        .nlmsg_len = sizeof(Request), .nlmsg_type = RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP};
    rtmsg body{.rtm_family = AF_INET};
  } const request;
  const Fd socket(::socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE));
  if (::send(socket.get(), &request, sizeof request, 0) < 0) return system_failure("read the routes");
  std::vector<Route> routes;
  for (std::string buffer(size_t{1} << 16U, '\0');;) {
    const ssize_t count = ::recv(socket.get(), buffer.data(), buffer.size(), 0);
    if (count <= 0) return system_failure("read the routes");
    for (std::string_view rest(buffer.data(), count); read_as<nlmsghdr>(rest).nlmsg_len >= sizeof(nlmsghdr);) {
      const auto header = read_as<nlmsghdr>(rest);
      if (header.nlmsg_type == NLMSG_DONE) return routes;
      if (header.nlmsg_type != RTM_NEWROUTE) return fail("cannot read the routes: the kernel refuses", "try again");
      routes.push_back(parse_route(skip(rest.substr(0, header.nlmsg_len), sizeof header)));
      rest = skip(rest, header.nlmsg_len);
    }
  }
}

}  // namespace sparkd::platform
