#include "core/fabric/network.h"

#include <algorithm>
#include <limits>
#include <optional>
#include <tuple>

#include "core/fabric/ipv4.h"

namespace sparkd::core {
namespace {

struct End {
  const v1::Interface* interface;
  std::string ip;
};
// One subnet that reaches every host, by rank.
using Link = std::vector<End>;

// A ConnectX port appears once in each of two PCI domains, at the same bus, device and function.
bool are_twins(const v1::Interface& a, const v1::Interface& b) {
  const auto slot = [](const std::string& pci) { return pci.substr(pci.find(':') + 1); };
  return !a.pci_address().empty() && slot(a.pci_address()) == slot(b.pci_address());
}

// In PCI order, so that twins are paired alike on every host.
std::vector<const v1::Interface*> working_interfaces(const Host& host) {
  std::vector<const v1::Interface*> interfaces;
  for (const v1::Interface& interface : host.inventory.interfaces()) {
    if (interface.up()) interfaces.push_back(&interface);
  }
  std::ranges::sort(interfaces, {}, [](const auto* it) { return std::tie(it->pci_address(), it->name()); });
  return interfaces;
}

// An address that another host has too leads to no other machine.
std::optional<End> end_in_subnet(const Host& host, const v1::Address& subnet, const Link& others) {
  for (const v1::Interface* interface : working_interfaces(host)) {
    for (const v1::Address& address : interface->addresses()) {
      if (same_subnet(address.ip(), subnet.ip(), subnet.prefix_length()) &&
          std::ranges::count(others, address.ip(), &End::ip) == 0) {
        return End{interface, address.ip()};
      }
    }
  }
  return std::nullopt;
}

std::vector<Link> shared_links(const std::vector<Host>& hosts) {
  std::vector<Link> links;
  for (const v1::Interface* interface : working_interfaces(hosts.front())) {
    for (const v1::Address& address : interface->addresses()) {
      if (is_loopback(address.ip())) continue;
      Link link{{interface, address.ip()}};
      while (link.size() < hosts.size()) {
        const std::optional<End> end = end_in_subnet(hosts[link.size()], address, link);
        if (!end) break;
        link.push_back(*end);
      }
      if (link.size() == hosts.size()) links.push_back(std::move(link));
    }
  }
  return links;
}

bool has_rdma(const Link& link) {
  return std::ranges::all_of(link, [](const End& end) { return end.interface->rdma_active(); });
}

auto merit(const Link& link, const Host& first) {
  uint32_t speed = std::numeric_limits<uint32_t>::max();
  uint32_t mtu = speed;
  for (const End& end : link) {
    speed = std::min(speed, end.interface->speed_mbps());
    mtu = std::min(mtu, end.interface->mtu());
  }
  return std::tuple(has_rdma(link), speed, mtu, link.front().ip == first.inventory.address());
}

Result<End> own_end(const Host& host) {
  const std::string& ip = host.inventory.address();
  for (const v1::Interface& interface : host.inventory.interfaces()) {
    for (const v1::Address& address : interface.addresses()) {
      if (address.ip() == ip || (is_loopback(ip) && is_loopback(address.ip()))) return End{&interface, ip};
    }
  }
  return fail(fmt::format("no interface has the node's address {}", ip),
              "restart its agent with --address and an address that the other nodes can reach", host.name);
}

// Agents that share one machine have the same addresses, loopback aside.
bool on_one_machine(const Host& a, const Host& b) {
  const auto addresses = [](const Host& host) {
    Strings all;
    for (const v1::Interface& interface : host.inventory.interfaces()) {
      for (const v1::Address& address : interface.addresses()) all.push_back(address.ip());
    }
    return all;
  };
  return addresses(a) == addresses(b);
}

Result<Link> routed_link(const std::vector<Host>& hosts) {
  Link link;
  for (const Host& host : hosts) {
    if (is_loopback(host.inventory.address()) &&
        !std::ranges::all_of(hosts, [&](const Host& other) { return on_one_machine(host, other); })) {
      return fail("the nodes share no subnet, and this one is known only by its loopback address",
                  "restart its agent with --address and an address that the other nodes can reach", host.name);
    }
    link.push_back(TRY(own_end(host)));
  }
  return link;
}

RankNetwork over_sockets(const std::string& interface, const std::string& ip) {
  RankNetwork rank{ip, {{"VLLM_HOST_IP", ip}, {"NCCL_IGNORE_CPU_AFFINITY", "1"}}};
  for (const char* name : {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "MN_IF_NAME",
                           "OMPI_MCA_btl_tcp_if_include", "UCX_NET_DEVICES"}) {
    rank.env[name] = interface;
  }
  return rank;
}

// The RDMA devices of the cabled port. A twin without an IPv4 address has no GID that the other end could reach.
Strings usable_twins(const Host& host, const v1::Interface& chosen, Strings& warnings) {
  Strings devices;
  for (const v1::Interface* twin : working_interfaces(host)) {
    if (twin != &chosen && !(twin->rdma_active() && are_twins(*twin, chosen))) continue;
    if (twin->addresses().empty()) {
      warnings.push_back(
          fmt::format("{}: {} has no IPv4 address, so NCCL gets half of the link; give it one in a subnet of its own",
                      host.name, twin->name()));
    } else {
      devices.push_back(twin->rdma_device());
    }
  }
  return devices;
}

// NCCL_IB_GID_INDEX stays unset: the index differs between devices and moves after link events, and NCCL finds it.
void use_rdma(const std::vector<Host>& hosts, const Link& link, Network& network) {
  std::vector<Strings> devices;
  devices.reserve(hosts.size());
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    devices.push_back(usable_twins(hosts[rank], *link[rank].interface, network.warnings));
  }
  const size_t fewest = std::ranges::min(devices, {}, &Strings::size).size();
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    if (devices[rank].size() > fewest) devices[rank] = {link[rank].interface->rdma_device()};
    Environment& env = network.ranks[rank].env;
    env["NCCL_IB_HCA"] = join(devices[rank], ",");
    env["NCCL_IB_DISABLE"] = "0";
    env["NCCL_NET"] = "IB";  // Fail, rather than fall back to TCP unnoticed.
  }
  network.description = fmt::format("RDMA over {}", join(devices.front(), " and "));
}

void use_tcp(const std::vector<Host>& hosts, const Link& link, Network& network) {
  for (RankNetwork& rank : network.ranks) rank.env["NCCL_IB_DISABLE"] = "1";
  network.description = fmt::format("TCP over {}", link.front().interface->name());
  const auto has_device = [](const Host& host) {
    return std::ranges::any_of(host.inventory.interfaces(), [](const auto& it) { return !it.rdma_device().empty(); });
  };
  if (std::ranges::any_of(hosts, has_device)) {
    network.warnings.emplace_back(
        "no RDMA subnet reaches every node, so NCCL uses TCP, which is much slower; check the cable, and that the "
        "ConnectX interfaces have addresses");
  }
}

}  // namespace

bool is_called(const Host& host, std::string_view name) {
  const auto has_it = [&](const v1::Interface& it) {
    return std::ranges::count(it.addresses(), name, &v1::Address::ip) > 0;
  };
  return lower(host.name) == lower(name) || lower(host.name + ".local") == lower(name) ||
         host.inventory.address() == name ||
         (!is_loopback(name) && std::ranges::any_of(host.inventory.interfaces(), has_it));
}

Result<Network> derive_network(const std::vector<Host>& hosts) {
  if (hosts.size() == 1) return Network{{over_sockets("lo", "127.0.0.1")}, "one node"};
  const std::vector<Link> links = shared_links(hosts);
  const auto best = std::ranges::max_element(links, {}, [&](const Link& it) { return merit(it, hosts.front()); });
  const Link link = best != links.end() ? *best : TRY(routed_link(hosts));

  Network network;
  for (const End& end : link) network.ranks.push_back(over_sockets(end.interface->name(), end.ip));
  if (best != links.end() && has_rdma(link)) {
    use_rdma(hosts, link, network);
  } else {
    use_tcp(hosts, link, network);
  }
  for (size_t rank = 1; rank < link.size(); ++rank) {
    const v1::Interface& first = *link.front().interface;
    const v1::Interface& other = *link[rank].interface;
    if (best == links.end() || first.mtu() == other.mtu()) continue;
    network.warnings.push_back(
        fmt::format("{} on {} has MTU {} and {} on {} has {}, which breaks large transfers; set both alike",
                    first.name(), hosts.front().name, first.mtu(), other.name(), hosts[rank].name, other.mtu()));
  }
  return network;
}

}  // namespace sparkd::core
