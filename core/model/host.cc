#include "core/model/host.h"

#include <tuple>

#include <fmt/core.h>

#include "core/text/ipv4.h"

namespace sparkd::core {

Hosts online_hosts(const v1::ClusterStatus& status) {
  Hosts online;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (node.online()) online.push_back({node.name(), node.inventory()});
  }
  return online;
}

Strings ips_of(const v1::Inventory& node) {
  Strings all;
  for (const v1::Interface& interface : node.interfaces()) {
    for (const v1::Address& address : interface.addresses()) all.push_back(address.ip());
  }
  return all;
}

Strings cidrs_of(const v1::Interface& interface) {
  Strings all;
  for (const v1::Address& it : interface.addresses()) all.push_back(cidr_text(it.ip(), it.prefix_length()));
  return all;
}

bool has_name(const Host& host, std::string_view name) {
  return lower(host.name) == lower(name) || lower(host.name + ".local") == lower(name) ||
         host.inventory.address() == name || (!is_loopback(name) && has(ips_of(host.inventory), name));
}

std::vector<const v1::Interface*> working_interfaces(const Host& host) {
  std::vector<const v1::Interface*> interfaces;
  for (const v1::Interface& interface : host.inventory.interfaces()) {
    if (interface.up()) interfaces.push_back(&interface);
  }
  std::ranges::sort(interfaces, {}, [](const auto* it) { return std::tie(it->pci_address(), it->name()); });
  return interfaces;
}

const v1::Interface* find_interface(const v1::Inventory& node, std::string_view name) {
  const auto found = std::ranges::find(node.interfaces(), name, &v1::Interface::name);
  return found != node.interfaces().end() ? &*found : nullptr;
}

bool are_twins(const v1::Interface& a, const v1::Interface& b) {
  const auto slot = [](std::string_view pci) { return pci.substr(pci.find(':') + 1); };
  return a.pci_address() != b.pci_address() && slot(a.pci_address()) == slot(b.pci_address());
}

bool share_pcie_link(const v1::Interface& a, const v1::Interface& b) {
  const auto device = [](std::string_view pci) { return pci.substr(0, pci.find('.')); };
  return a.pci_address().empty() || b.pci_address().empty() || device(a.pci_address()) == device(b.pci_address());
}

double capacity_bits_per_second(const v1::Inventory& node, const v1::Interface& interface) {
  constexpr double kOfATwin = 100e9;  // Four lanes of PCIe 5 carry this much.
  const double speed = interface.speed_mbps() * 1e6;
  const auto is_twin = [&](const v1::Interface& it) { return are_twins(it, interface); };
  return std::ranges::any_of(node.interfaces(), is_twin) ? std::min(speed, kOfATwin) : speed;
}

const v1::Address* rdma_address(const v1::Interface& interface) {
  if (!interface.up() || !interface.rdma_active() || interface.addresses().empty()) return nullptr;
  if (!interface.has_gid_address()) return &interface.addresses(0);
  const auto found = std::ranges::find(interface.addresses(), interface.gid_address(), &v1::Address::ip);
  return found != interface.addresses().end() ? &*found : nullptr;
}

std::string links_key(const Hosts& hosts) {
  std::string text;
  for (const Host& host : hosts) {
    text += host.inventory.boot_id() + "\n";
    for (const v1::Interface* it : working_interfaces(host)) {
      if (!is_fabric(*it)) continue;
      text += fmt::format("{} {} {} {} {} {}", it->name(), it->index(), it->link_changes(), it->mtu(), it->speed_mbps(),
                          it->gid_address());
      for (const std::string& cidr : cidrs_of(*it)) text += " " + cidr;
    }
  }
  return fingerprint(text);
}

}  // namespace sparkd::core
