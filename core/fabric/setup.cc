#include "core/fabric/setup.h"

#include <map>
#include <set>

#include "core/fabric/topology.h"
#include "core/shell/scan.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

constexpr uint32_t kJumboMtu = 9000;

// The interfaces that are to share a subnet: the same twin of each port on a cable.
using Lane = std::vector<LinkEnd>;

struct Range {
  uint32_t first = 0;
  uint32_t prefix = 0;

  static Range of(const v1::Address& address) {
    const uint32_t prefix = std::clamp(address.prefix_length(), 1U, 32U);
    return {parse_ipv4(address.ip()).value_or(0) >> (32 - prefix) << (32 - prefix), prefix};
  }
  uint32_t size() const { return 1U << (32 - prefix); }
  bool overlaps(const Range& other) const {
    return (first ^ other.first) >> (32 - std::min(prefix, other.prefix)) == 0;
  }
};
using Ranges = std::vector<Range>;

bool is_clear_of(const Range& range, const Ranges& others) {
  return std::ranges::none_of(others, [&](const Range& it) { return it.overlaps(range); });
}

std::vector<Lane> lanes_of(const Cable& cable) {
  std::map<std::pair<int, size_t>, Lane> lanes;
  std::map<size_t, int> ports_seen;  // A node may have two ports on one switch.
  std::vector<Port> ports = cable.ports;
  std::ranges::stable_sort(ports, {}, &Port::host);
  for (const Port& port : ports) {
    const int ordinal = ports_seen[port.host]++;
    for (size_t twin = 0; twin < port.twins.size(); ++twin)
      lanes[{ordinal, twin}].push_back({port.host, port.twins[twin]});
  }
  std::vector<Lane> all;
  all.reserve(lanes.size());
  for (auto& [key, lane] : lanes) all.push_back(std::move(lane));
  return all;
}

// Quotes an interface's name for YAML. The name may hold quotes itself.
std::string quoted(const std::string& name) {
  return '"' + replace_all(replace_all(name, "\\", "\\\\"), "\"", "\\\"") + '"';
}

// DHCP is off because its retries upset mDNS, and link-local addresses because they would come first in the GID table.
std::string netplan_text(const v1::FabricSetup::NodeFile& file) {
  std::string text =
      fmt::format("# Written by `sparkd fabric setup`, with {}.\nnetwork:\n  version: 2\n  ethernets:\n", kSysctlFile);
  for (const v1::FabricSetup::Assignment& it : file.assignments()) {
    text += fmt::format(
        "    {}:\n      addresses: [{}]\n      mtu: {}\n      dhcp4: false\n      dhcp6: false\n      link-local: []\n"
        "      optional: true\n",
        quoted(it.interface()), cidr_text(it.address().ip(), it.address().prefix_length()), it.mtu());
  }
  return text;
}

bool has_default_route(const v1::Checkup& checkup, const std::string& interface) {
  return std::ranges::any_of(checkup.routes(), [&](const v1::Checkup::IpRoute& it) {
    return it.interface() == interface && it.destination().prefix_length() == 0;
  });
}

Strings cidrs_on(const v1::Checkup& checkup, const std::string& name) {
  const v1::Interface* interface = find_interface(checkup.report().inventory(), name);
  return interface != nullptr ? cidrs_of(*interface) : Strings();
}

class Proposer {
 public:
  Proposer(const Hosts& hosts, const std::vector<v1::Checkup>& checkups)
      : hosts_(hosts), checkups_(checkups), files_(hosts.size()) {}

  Result<v1::FabricSetup> propose() {
    for (const Cable& cable : find_cables(hosts_)) {
      for (const Lane& lane : lanes_of(cable)) consider(lane);
    }
    if (lanes_.empty() && !has_managed_lane_) return nothing_found();
    gather_routes();
    // Lanes that keep their subnet go first, so that no new lane takes it.
    std::vector<std::optional<Range>> ranges;
    for (const Lane& lane : lanes_) {
      if (ranges.emplace_back(present_range(lane))) taken_.push_back(*ranges.back());
    }
    for (size_t index = 0; index < lanes_.size(); ++index)
      assign(lanes_[index], ranges[index] ? *ranges[index] : TRY(free_range(lanes_[index])));
    for (size_t host = 0; host < hosts_.size(); ++host) finish(host);
    return setup_;
  }

 private:
  bool is_management(const LinkEnd& end) const {
    const v1::Checkup& checkup = checkups_[end.host];
    const auto is_used = [&](const v1::Address& it) {
      return it.ip() == hosts_[end.host].inventory.address() || it.ip() == checkup.controller_source();
    };
    return has(checkup.stacked_interfaces(), end.interface->name()) ||
           std::ranges::any_of(end.interface->addresses(), is_used) ||
           has_default_route(checkup, end.interface->name());
  }

  const v1::Checkup::NetplanFile* own_file(size_t host) const {
    const auto& files = checkups_[host].netplan_files();
    const auto found = std::ranges::find(files, kNetplanFile, &v1::Checkup::NetplanFile::path);
    return found != files.end() ? &*found : nullptr;
  }

  void consider(const Lane& lane) {
    const auto managed = std::ranges::find_if(lane, [&](const LinkEnd& it) { return is_management(it); });
    if (lane.size() > 1 && managed == lane.end()) return lanes_.push_back(lane);
    if (lane.size() > 1) {
      has_managed_lane_ = true;
      setup_.add_warnings(
          fmt::format("{} is a management interface, so its link is left as it is", name_of(hosts_, *managed)));
    } else if (managed == lane.end()) {
      setup_.add_warnings(name_of(hosts_, lane.front()) + " is up, and leads to no other node");
    }
    // An address from our earlier file is kept, or it would go when that file is replaced.
    for (const LinkEnd& end : lane) {
      const v1::Checkup::NetplanFile* file = own_file(end.host);
      if (file != nullptr && has(file->interfaces(), end.interface->name()) && !end.interface->addresses().empty())
        add(lane, end, end.interface->addresses(0), end.interface->mtu());
    }
  }

  Failure nothing_found() const {
    for (const Host& host : hosts_) {
      const auto is_deaf = [](const v1::Interface* it) { return is_fabric(*it) && !it->listens(); };
      if (std::ranges::any_of(working_interfaces(host), is_deaf))
        return fail("the agent cannot send frames to find its cables", "run it as root, and try again in a few seconds",
                    host.name);
    }
    for (const Host& host : hosts_) {
      const auto off = std::ranges::find_if(host.inventory.interfaces(), &v1::Interface::switched_off);
      if (off != host.inventory.interfaces().end())
        return fail(fmt::format("no cable is found while ports such as {} are switched off", off->name()),
                    "run `sparkd fabric setup --apply`, which switches them on", host.name);
    }
    return fail(
        "no cable joins two nodes",
        "check that `ip link` shows the ConnectX ports as UP on each; name any other port with the agent's --fabric");
  }

  // A default route, and the two halves that VPNs split one into, collide with nothing.
  void gather_routes() {
    std::set<std::pair<size_t, std::string>> ours;
    for (const Lane& lane : lanes_) {
      for (const LinkEnd& end : lane) ours.emplace(end.host, end.interface->name());
    }
    for (size_t host = 0; host < hosts_.size(); ++host) {
      const auto note = [&](const std::string& interface, const v1::Address& address) {
        if (address.prefix_length() > 1)
          (ours.contains({host, interface}) ? given_up_ : taken_).push_back(Range::of(address));
      };
      for (const v1::Checkup::IpRoute& route : checkups_[host].routes()) note(route.interface(), route.destination());
      for (const v1::Interface& interface : hosts_[host].inventory.interfaces()) {
        for (const v1::Address& address : interface.addresses()) note(interface.name(), address);
      }
    }
  }

  std::optional<Range> present_range(const Lane& lane) const {
    for (const LinkEnd& end : lane) {
      for (const v1::Address& address : end.interface->addresses()) {
        const Range range = Range::of(address);
        if (!address.ip().starts_with("169.254.") && range.size() >= lane.size() + 2 && is_clear_of(range, taken_))
          return range;
      }
    }
    return std::nullopt;
  }

  // The ranges avoid the low numbers that home routers use.
  Result<Range> free_range(const Lane& lane) {
    for (const auto& [start, count] : {std::pair("192.168.100.0", 155U), {"10.207.0.0", 256U}, {"172.30.0.0", 256U}}) {
      for (uint32_t number = 0; number < count; ++number) {
        const Range range{parse_ipv4(start).value_or(0) + (number << 8U), 24};
        if (range.size() >= lane.size() + 2 && is_clear_of(range, taken_) && is_clear_of(range, given_up_))
          return taken_.emplace_back(range);
      }
    }
    return fail("the nodes' routes leave no subnet of 192.168.100.0 and up, 10.207.0.0/16 or 172.30.0.0/16 free",
                "narrow the routes of a VPN, or address the link by hand", name_of(hosts_, lane.front()));
  }

  void assign(const Lane& lane, const Range& range) {
    std::vector<uint32_t> numbers(lane.size());
    for (size_t index = 0; index < lane.size(); ++index) {
      for (const v1::Address& address : lane[index].interface->addresses()) {
        const uint32_t number = parse_ipv4(address.ip()).value_or(0) - range.first;
        if (numbers[index] == 0 && number < range.size() - 1 && !has(numbers, number)) numbers[index] = number;
      }
    }
    for (size_t index = 0; index < lane.size(); ++index) {
      // A node has the same number in each subnet, where that is free.
      uint32_t wanted = lane[index].host + 2 < range.size() ? static_cast<uint32_t>(lane[index].host) + 1 : 1;
      while (has(numbers, wanted) && numbers[index] == 0) wanted = (wanted % (range.size() - 2)) + 1;
      if (numbers[index] == 0) numbers[index] = wanted;
      v1::Address address;
      address.set_ip(ipv4_text(range.first + numbers[index]));
      address.set_prefix_length(range.prefix);
      add(lane, lane[index], address, kJumboMtu);
    }
  }

  void add(const Lane& lane, const LinkEnd& end, const v1::Address& address, uint32_t mtu) {
    v1::FabricSetup::Assignment& assignment = *files_[end.host].add_assignments();
    assignment.set_interface(end.interface->name());
    *assignment.mutable_address() = address;
    assignment.set_mtu(mtu);
    for (const LinkEnd& other : lane) {
      if (other.host != end.host) assignment.add_peers(name_of(hosts_, other));
    }
  }

  void finish(size_t host) {
    v1::FabricSetup::NodeFile& file = files_[host];
    if (file.assignments().empty()) return;
    const std::string& node = hosts_[host].name;
    file.set_node(node);
    file.set_path(kNetplanFile);
    file.set_text(netplan_text(file));
    file.set_unchanged(own_file(host) != nullptr && own_file(host)->text() == file.text());
    file.set_in_force(is_in_force(file, hosts_[host].inventory));
    file.set_replaces(own_file(host) != nullptr && !file.unchanged());
    for (const v1::Checkup::NetplanFile& other : checkups_[host].netplan_files()) {
      const bool own = &other == own_file(host);
      Strings names;
      for (const std::string& name : other.interfaces()) {
        if ((std::ranges::count(file.assignments(), name, &v1::FabricSetup::Assignment::interface) > 0) != own)
          names.push_back(name);
      }
      if (names.empty()) continue;
      setup_.add_warnings(
          own ? fmt::format("{}: the new file leaves out {}, with no link now", node, join(names, " and "))
              : fmt::format("{}: {} names {} too, and netplan would add its addresses to these; take "
                            "that out of it first",
                            node, other.path(), join(names, " and ")));
    }
    *setup_.add_files() = file;
  }

  const Hosts& hosts_;
  const std::vector<v1::Checkup>& checkups_;
  std::vector<v1::FabricSetup::NodeFile> files_;  // One for each host.
  std::vector<Lane> lanes_;
  bool has_managed_lane_ = false;
  Ranges taken_;
  Ranges given_up_;  // The subnets that the lanes have now.
  v1::FabricSetup setup_;
};

}  // namespace

Result<v1::FabricSetup> propose_setup(const Hosts& hosts, const std::vector<v1::Checkup>& checkups) {
  return Proposer(hosts, checkups).propose();
}

std::string sysctl_text(const std::string& netplan, const v1::Inventory& inventory) {
  std::string text = "# Written by `sparkd fabric setup`. Each interface uses only its own addresses in ARP.\n";
  for (const v1::Interface& it : inventory.interfaces()) {
    if (contains(netplan, quoted(it.name()) + ":\n"))
      text += fmt::format("net/ipv4/conf/{0}/arp_ignore = 1\nnet/ipv4/conf/{0}/arp_announce = 2\n", it.name());
  }
  return text;
}

std::string restore_script(const std::string& netplan, const v1::Inventory& inventory) {
  std::string script = "nmcli connection reload\n";
  for (const v1::Interface& it : inventory.interfaces()) {
    if (!contains(netplan, quoted(it.name()) + ":\n")) continue;
    const std::string device = "dev " + shell_quote(it.name());
    script += fmt::format("ip -4 address flush {0}\nip link set {0} mtu {1} up\n", device, it.mtu());
    for (const std::string& cidr : cidrs_of(it)) script += fmt::format("ip address add {} {}\n", cidr, device);
  }
  return script;
}

bool is_in_force(const v1::FabricSetup::NodeFile& file, const v1::Inventory& inventory) {
  return std::ranges::all_of(file.assignments(), [&](const v1::FabricSetup::Assignment& it) {
    const v1::Interface* interface = find_interface(inventory, it.interface());
    return interface != nullptr && interface->mtu() == it.mtu() &&
           has(cidrs_of(*interface), cidr_text(it.address().ip(), it.address().prefix_length()));
  });
}

Result<> check_reachable(const v1::Checkup& before, const v1::Checkup& after) {
  const v1::Inventory& now = after.report().inventory();
  for (const v1::Interface& interface : before.report().inventory().interfaces()) {
    const std::string& name = interface.name();
    const bool routed = has_default_route(before, name);
    if (routed && !has_default_route(after, name)) return fail(name + " has lost its default route", kCutOffRemedy);
    for (const v1::Address& address : interface.addresses()) {
      const bool needed =
          routed || address.ip() == before.report().inventory().address() || address.ip() == before.controller_source();
      if (needed && !has(ips_of(now), address.ip()))
        return fail(fmt::format("{} has lost its address {}", name, address.ip()), kCutOffRemedy);
    }
  }
  return {};
}

Result<> check_applied(const v1::FabricSetup::NodeFile& file, const v1::Checkup& before, const v1::Checkup& after) {
  TRY(at(file.node(), check_reachable(before, after)));
  const char* remedy = "look for another file in /etc/netplan that names or matches them";
  if (!is_in_force(file, after.report().inventory()))
    return fail("netplan has not given the cabled ports their addresses and MTU", remedy, file.node());
  for (const v1::FabricSetup::Assignment& it : file.assignments()) {
    if (const Strings found = cidrs_on(after, it.interface()); found.size() > 1)
      return fail(fmt::format("netplan has given the cabled ports further addresses: {} has {}", it.interface(),
                              join(found, " and ")),
                  remedy, file.node());
  }
  return {};
}

Result<> check_undone(const v1::FabricSetup::NodeFile& file, const v1::Checkup& before, const v1::Checkup& after) {
  TRY(at(file.node(), check_reachable(before, after)));
  for (const v1::FabricSetup::Assignment& it : file.assignments()) {
    if (!std::ranges::is_permutation(cidrs_on(before, it.interface()), cidrs_on(after, it.interface())))
      return fail(it.interface() + " does not have its earlier addresses", "compare `ip address` there", file.node());
  }
  return {};
}

}  // namespace sparkd::core
