#include "core/fabric/topology.h"

#include <set>

#include <fmt/core.h>

#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

const v1::Neighbour* heard_by(const v1::Interface& listener, const v1::Interface& speaker) {
  const auto found = std::ranges::find(listener.neighbours(), speaker.tag(), &v1::Neighbour::tag);
  return found != listener.neighbours().end() ? &*found : nullptr;
}

// Tries the RDMA addresses first.
std::optional<Rail> rail_of(LinkEnd near, LinkEnd far) {
  near.address = rdma_address(*near.interface);
  far.address = rdma_address(*far.interface);
  if (near.address != nullptr && far.address != nullptr && reach_each_other(near, far)) return Rail{near, far, true};
  for (const v1::Address& ours : near.interface->addresses()) {
    for (const v1::Address& theirs : far.interface->addresses()) {
      near.address = &ours;
      far.address = &theirs;
      if (reach_each_other(near, far)) return Rail{near, far, false};
    }
  }
  return std::nullopt;
}

std::vector<Port> all_ports(const Hosts& hosts) {
  std::vector<Port> ports;
  for (size_t host = 0; host < hosts.size(); ++host) {
    for (const v1::Interface* interface : working_interfaces(hosts[host])) {
      if (!is_fabric(*interface)) continue;
      const auto known = std::ranges::find_if(
          ports, [&](const Port& it) { return it.host == host && are_twins(*it.twins.front(), *interface); });
      (known != ports.end() ? *known : ports.emplace_back(Port{host})).twins.push_back(interface);
    }
  }
  return ports;
}

// Returns kUnknown if only their addresses join the ports.
Contact contact_of(const Port& a, const Port& b) {
  Contact best = Contact::kSilent;
  for (const v1::Interface* ours : a.twins) {
    for (const v1::Interface* theirs : b.twins) {
      if (core::contact_of(*ours, *theirs) == Contact::kHeard) return Contact::kHeard;
      if (rail_of({a.host, ours}, {b.host, theirs})) best = Contact::kUnknown;
    }
  }
  return best;
}

bool is_one_ring(const std::vector<std::set<size_t>>& peers) {
  if (std::ranges::any_of(peers, [](const auto& it) { return it.size() != 2; })) return false;
  size_t length = 1;
  for (size_t before = 0, at = *peers[0].begin(); at != 0; ++length)
    before = std::exchange(at, *peers[at].begin() == before ? *peers[at].rbegin() : *peers[at].begin());
  return length == peers.size();
}

}  // namespace

Contact contact_of(const v1::Interface& a, const v1::Interface& b) {
  if (heard_by(a, b) != nullptr || heard_by(b, a) != nullptr) return Contact::kHeard;
  return a.listens() && b.listens() ? Contact::kSilent : Contact::kUnknown;
}

bool reach_each_other(const LinkEnd& a, const LinkEnd& b) {
  return a.address->ip() != b.address->ip() &&
         same_subnet(a.address->ip(), b.address->ip(),
                     std::max(a.address->prefix_length(), b.address->prefix_length())) &&
         contact_of(*a.interface, *b.interface) != Contact::kSilent;
}

std::string name_of(const Hosts& hosts, const LinkEnd& end) {
  return hosts[end.host].name + ":" + end.interface->name();
}

std::vector<Rail> rails_between(const Hosts& hosts, size_t near, size_t far) {
  std::vector<Rail> rails;
  std::vector<const v1::Interface*> free = working_interfaces(hosts[far]);
  for (const v1::Interface* ours : working_interfaces(hosts[near])) {
    for (const v1::Interface* theirs : free) {
      const auto rail = is_fabric(*ours) && is_fabric(*theirs) ? rail_of({near, ours}, {far, theirs}) : std::nullopt;
      if (!rail) continue;
      rails.push_back(*rail);
      std::erase(free, theirs);
      break;
    }
  }
  return rails;
}

std::optional<std::string> mtu_mismatch(const Hosts& hosts, const LinkEnd& a, const LinkEnd& b) {
  if (a.interface->mtu() != b.interface->mtu() && a.interface->mtu() > 0 && b.interface->mtu() > 0) {
    return fmt::format("{} has MTU {} and {} has {}", name_of(hosts, a), a.interface->mtu(), name_of(hosts, b),
                       b.interface->mtu());
  }
  for (const auto& [from, to] : {std::pair(a, b), {b, a}}) {
    const v1::Neighbour* heard = heard_by(*to.interface, *from.interface);
    if (heard == nullptr || heard->lost_bytes() == 0 || heard->lost_bytes() != from.interface->mtu()) continue;
    return fmt::format("small frames from {} reach {}, and those of {} bytes do not", name_of(hosts, from),
                       name_of(hosts, to), heard->lost_bytes());
  }
  return std::nullopt;
}

std::vector<Cable> find_cables(const Hosts& hosts) {
  std::vector<Cable> cables;
  for (std::vector<Port> left = all_ports(hosts); !left.empty();) {
    Cable cable{{left.front()}, true};
    left.erase(left.begin());
    for (size_t next = 0; next < cable.ports.size(); ++next) {
      std::erase_if(left, [&](const Port& other) {
        const Port& port = cable.ports[next];
        const Contact contact = port.host == other.host ? Contact::kSilent : contact_of(port, other);
        if (contact == Contact::kSilent) return false;
        cable.confirmed = cable.confirmed && contact == Contact::kHeard;
        cable.ports.push_back(other);
        return true;
      });
    }
    cable.confirmed = cable.confirmed && cable.ports.size() > 1;
    cables.push_back(std::move(cable));
  }
  return cables;
}

std::string shape_of(const Hosts& hosts) {
  if (hosts.size() < 2) return "single";
  std::vector<std::set<size_t>> peers(hosts.size());
  bool switched = false;
  for (const Cable& cable : find_cables(hosts)) {
    std::set<size_t> reached;
    for (const Port& port : cable.ports) reached.insert(port.host);
    if (cable.ports.size() > 2 && reached.size() == hosts.size()) return "switch";
    switched = switched || cable.ports.size() > 2;
    for (const size_t host : reached)
      std::ranges::copy_if(reached, std::inserter(peers[host], peers[host].end()),
                           [&](size_t it) { return it != host; });
  }
  if (std::ranges::all_of(peers, &std::set<size_t>::empty)) return "ethernet";
  if (switched) return "mixed";
  if (std::ranges::all_of(peers, [&](const auto& it) { return it.size() == hosts.size() - 1; }))
    return hosts.size() == 2 ? "pair" : "mesh";
  return is_one_ring(peers) ? "ring" : "mixed";
}

}  // namespace sparkd::core
