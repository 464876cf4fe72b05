#include "agent/host/inventory.h"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <map>

#include <re2/re2.h>

#include "core/model/host.h"
#include "core/text/ipv4.h"
#include "core/text/text.h"

namespace sparkd::agent {
namespace {

using platform::list_folder;
using platform::read_attribute;
using Interfaces = std::map<std::string, v1::Interface>;

uint32_t read_number(const Path& path) {
  return static_cast<uint32_t>(std::max<int64_t>(0, core::to_integer(read_attribute(path)).value_or(0)));
}

void add_address(v1::Interface& interface, const std::string& ip, uint32_t prefix_length) {
  if (std::ranges::count(interface.addresses(), ip, &v1::Address::ip) > 0) return;
  v1::Address& address = *interface.add_addresses();
  address.set_ip(ip);
  address.set_prefix_length(prefix_length);
}

// Reads the address from the link to the PCI device, or else from a name such as roceP2p1s0f1, which spells it.
std::string pci_address(const Path& device) {
  static const RE2 address("[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\\.[0-7]");
  static const RE2 name(R"(roce(?:P(\d+))?p(\d+)s(\d+)f(\d))");
  std::error_code missing;
  std::string linked = std::filesystem::read_symlink(device / "device", missing).filename();
  if (RE2::FullMatch(linked, address)) return linked;
  std::string domain;
  unsigned bus = 0;
  unsigned slot = 0;
  unsigned function = 0;
  if (!RE2::FullMatch(device.filename().native(), name, &domain, &bus, &slot, &function)) return {};
  return fmt::format("{:04x}:{:02x}:{:02x}.{}", core::to_integer(domain).value_or(0), bus, slot, function);
}

// Each IPv4 address of a RoCE interface has an entry. The table does not give the prefix; /24 is the custom.
void add_gid_addresses(const Path& port, v1::Interface& interface) {
  constexpr int kEntriesRead = 16;
  if (platform::is_folder(port / "gids") && read_attribute(port / "link_layer") != "InfiniBand")
    interface.set_gid_address("");
  for (int index = 0; index < kEntriesRead; ++index) {
    in6_addr gid{};
    if (::inet_pton(AF_INET6, read_attribute(port / "gids" / std::to_string(index)).c_str(), &gid) != 1 ||
        !IN6_IS_ADDR_V4MAPPED(&gid))
      continue;
    const std::string owner = read_attribute(port / "gid_attrs/ndevs" / std::to_string(index));
    const std::string ip = core::ipv4_text(ntohl(gid.s6_addr32[3]));
    if (owner.empty() || owner == interface.name()) add_address(interface, ip, ip.starts_with("169.254.") ? 16 : 24);
    // NCCL takes the first RoCE v2 entry.
    if (!interface.gid_address().empty() ||
        read_attribute(port / "gid_attrs/types" / std::to_string(index)).ends_with("v1"))
      continue;
    interface.set_gid_address(ip);
    interface.set_gid_index(index);
  }
}

void add_rdma_devices(const Path& root, Interfaces& interfaces) {
  const Path devices = root / "sys/class/infiniband";
  for (const std::string& device : list_folder(devices)) {
    const Path port = devices / device / "ports/1";
    const std::string name = interface_of_rdma_device(devices / device);
    if (name.empty()) continue;
    v1::Interface& interface = interfaces[name];
    interface.set_name(name);
    interface.set_rdma_device(device);
    interface.set_rdma_active(read_attribute(port / "state").ends_with("ACTIVE"));
    interface.set_up(interface.rdma_active());
    interface.set_pci_address(pci_address(devices / device));
    add_gid_addresses(port, interface);
  }
}

// The driver may call a Spark's GPU "Unknown", so its PCI id is looked at first.
std::string gpu_model(const Path& root) {
  static const RE2 model(R"((?m)^Model:\s+([ -~]+)$)");
  if (read_attribute(root / "sys/bus/pci/devices/000f:01:00.0/device") == "0x2e12") return "NVIDIA GB10";
  const Path gpus = root / "proc/driver/nvidia/gpus";
  std::string name;
  for (const std::string& gpu : list_folder(gpus)) {
    if (RE2::PartialMatch(platform::read_file(gpus / gpu / "information").value_or(""), model, &name)) break;
  }
  return name;
}

uint32_t count_gpus(const Path& root) {
  static const RE2 device(R"(nvidia\d+)");
  const auto files = std::ranges::count_if(list_folder(root / "dev"),
                                           [](const std::string& it) { return RE2::FullMatch(it, device); });
  return static_cast<uint32_t>(std::max<size_t>(files, list_folder(root / "proc/driver/nvidia/gpus").size()));
}

}  // namespace

std::string interface_of_rdma_device(const Path& device) {
  core::Strings names = list_folder(device / "device/net");
  // A virtual device, such as Soft-RoCE's, only names its interface.
  names.insert(names.end(), {read_attribute(device / "parent"), read_attribute(device / "ports/1/gid_attrs/ndevs/0")});
  std::erase(names, "");
  return names.empty() ? "" : names.front();
}

v1::Inventory read_inventory(const Path& root, const std::vector<platform::LocalAddress>& addresses,
                             const core::Strings& fabric) {
  Interfaces interfaces;
  for (const platform::LocalAddress& address : addresses) {
    v1::Interface& interface = interfaces[address.interface];
    interface.set_name(address.interface);
    interface.set_up(address.up);
    add_address(interface, address.ip, address.prefix_length);
  }
  for (const std::string& name : fabric) {
    const Path folder = root / "sys/class/net" / name;
    if (!interfaces.contains(name) && platform::is_folder(folder)) {
      interfaces[name].set_name(name);
      interfaces[name].set_up(read_attribute(folder / "carrier") == "1");
    }
  }
  add_rdma_devices(root, interfaces);

  v1::Inventory inventory;
  for (auto& [name, interface] : interfaces) {
    if (core::printable(name) != name) continue;
    interface.set_mtu(read_number(root / "sys/class/net" / name / "mtu"));
    interface.set_speed_mbps(read_number(root / "sys/class/net" / name / "speed"));
    interface.set_fabric(core::has(fabric, name));
    if (core::is_fabric(interface)) {
      interface.set_index(read_number(root / "sys/class/net" / name / "ifindex"));
      interface.set_link_changes(read_number(root / "sys/class/net" / name / "carrier_changes"));
      const std::string flags = read_attribute(root / "sys/class/net" / name / "flags");
      interface.set_switched_off(!flags.empty() && (std::strtoul(flags.c_str(), nullptr, 16) & IFF_UP) == 0);
    }
    *inventory.add_interfaces() = interface;
  }
  inventory.set_boot_id(core::printable(read_attribute(root / "proc/sys/kernel/random/boot_id")));
  inventory.set_gpus(count_gpus(root));
  if (inventory.gpus() > 0) inventory.set_gpu_model(gpu_model(root));
  for (const std::string& name : list_folder(root / "dev/infiniband")) {
    if (name == "rdma_cm" || name.starts_with("uverbs")) inventory.add_rdma_device_files("/dev/infiniband/" + name);
  }
  static const RE2 gpu_file(R"(nvidia(\d+|ctl|-uvm|-uvm-tools|-modeset))");
  for (const std::string& name : list_folder(root / "dev")) {
    if (RE2::FullMatch(name, gpu_file)) inventory.add_gpu_device_files("/dev/" + name);
  }
  return inventory;
}

}  // namespace sparkd::agent
