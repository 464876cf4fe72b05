#include "core/fabric/subnets.h"

#include <limits>
#include <tuple>

#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

std::vector<LinkEnd> ends_of(const Hosts& hosts, size_t host, bool rdma) {
  std::vector<LinkEnd> ends;
  for (const v1::Interface* interface : working_interfaces(hosts[host])) {
    for (const v1::Address& address : interface->addresses()) {
      if (!is_loopback(address.ip()) && (!rdma || &address == rdma_address(*interface)))
        ends.push_back({host, interface, &address});
    }
  }
  return ends;
}

// If a host has several ends in one subnet, as twins often do, each is paired with its like on the other hosts.
std::vector<Subnet> shared_subnets(const Hosts& hosts, bool rdma) {
  std::vector<std::vector<LinkEnd>> ends;
  ends.reserve(hosts.size());
  for (size_t host = 0; host < hosts.size(); ++host) ends.push_back(ends_of(hosts, host, rdma));
  std::vector<Subnet> subnets;
  for (const LinkEnd& first : ends.front()) {
    Subnet subnet{first};
    const auto fits = [&](const LinkEnd& end) {
      return std::ranges::all_of(subnet, [&](const LinkEnd& it) { return reach_each_other(it, end); });
    };
    const auto merit = [&](const LinkEnd& end) {
      const auto has_it = [&](const Subnet& it) { return it[end.host].interface == end.interface; };
      return std::pair(fits(end), std::ranges::none_of(subnets, has_it));
    };
    while (subnet.size() < hosts.size()) {
      const auto best = std::ranges::max_element(ends[subnet.size()], {}, merit);
      if (best == ends[subnet.size()].end() || !fits(*best)) break;
      subnet.push_back(*best);
    }
    if (subnet.size() == hosts.size()) subnets.push_back(std::move(subnet));
  }
  return subnets;
}

auto merit_of(const Hosts& hosts, const Subnet& subnet) {
  uint32_t speed = std::numeric_limits<uint32_t>::max();
  uint32_t mtu = speed;
  bool whole = true;
  for (const LinkEnd& end : subnet) {
    speed = std::min(speed, end.interface->speed_mbps());
    mtu = std::min(mtu, end.interface->mtu());
    whole = whole && !mtu_mismatch(hosts, subnet.front(), end);
  }
  return std::tuple(speed, whole, mtu, subnet.front().address->ip() == hosts.front().inventory.address());
}

bool go_together(const Subnet& a, const Subnet& b) {
  const auto precedes = [&](size_t host) {
    return a[host].interface->pci_address() < b[host].interface->pci_address();
  };
  for (size_t host = 0; host < a.size(); ++host) {
    if (share_pcie_link(*a[host].interface, *b[host].interface) || precedes(host) != precedes(0)) return false;
  }
  return true;
}

}  // namespace

Subnet best_subnet(const Hosts& hosts) {
  std::vector<Subnet> subnets = rdma_subnets(hosts);
  if (subnets.empty()) subnets = shared_subnets(hosts, false);
  return subnets.empty() ? Subnet()
                         : std::ranges::max(subnets, {}, [&](const Subnet& it) { return merit_of(hosts, it); });
}

std::vector<Subnet> rdma_subnets(const Hosts& hosts) {
  std::vector<Subnet> all = shared_subnets(hosts, true);
  std::ranges::stable_sort(all, std::greater(), [&](const Subnet& it) { return merit_of(hosts, it); });
  std::vector<Subnet> best;
  for (const Subnet& first : all) {
    std::vector<Subnet> chosen{first};
    for (const Subnet& other : all) {
      if (std::ranges::all_of(chosen, [&](const Subnet& it) { return go_together(it, other); }))
        chosen.push_back(other);
    }
    if (chosen.size() > best.size()) best = std::move(chosen);
  }
  std::ranges::sort(best, {}, [](const Subnet& it) { return it.front().interface->pci_address(); });
  return best;
}

}  // namespace sparkd::core
