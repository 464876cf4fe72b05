#include "core/model/host.h"

#include <tuple>

#include <fmt/core.h>

#include "core/text/ipv4.h"

namespace sparkd::core {

bool has_name(const Host& host, std::string_view name) {
  const auto has_it = [&](const v1::Interface& it) {
    return std::ranges::count(it.addresses(), name, &v1::Address::ip) > 0;
  };
  return lower(host.name) == lower(name) || lower(host.name + ".local") == lower(name) ||
         host.inventory.address() == name ||
         (!is_loopback(name) && std::ranges::any_of(host.inventory.interfaces(), has_it));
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
      for (const v1::Address& address : it->addresses()) text += " " + cidr_text(address.ip(), address.prefix_length());
    }
  }
  return fingerprint(text);
}

}  // namespace sparkd::core
