#include "core/fabric/paths.h"

#include <deque>

#include "core/fabric/topology.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

using Nodes = std::map<std::string, v1::Inventory>;

struct Link {
  std::string address;  // The address of the far end.
  bool fabric = false;
  std::pair<uint32_t, uint32_t> quality;
};

std::vector<Link> links_between(const v1::Inventory& near, const v1::Inventory& far) {
  std::vector<Link> links;
  for (const v1::Interface& theirs : far.interfaces()) {
    for (const v1::Interface& ours : near.interfaces()) {
      if (!ours.up() || !theirs.up() || theirs.addresses().empty() || contact_of(ours, theirs) == Contact::kSilent)
        continue;
      const std::string& address = theirs.addresses(0).ip();
      const auto reaches = [&](const v1::Address& it) {
        return it.ip() != address && same_subnet(it.ip(), address, it.prefix_length());
      };
      if (std::ranges::none_of(ours.addresses(), reaches)) continue;
      links.push_back({address,
                       is_fabric(ours) && is_fabric(theirs),
                       {std::min(ours.speed_mbps(), theirs.speed_mbps()), std::min(ours.mtu(), theirs.mtu())}});
      break;
    }
  }
  return links;
}

std::vector<TransferPath::Hop> fabric_hops(const Nodes& nodes, const std::string& from, const std::string& to) {
  Strings own;
  for (const v1::Interface& interface : nodes.at(from).interfaces()) {
    for (const v1::Address& address : interface.addresses()) {
      if (is_fabric(interface)) own.push_back(address.ip());
    }
  }
  std::vector<TransferPath::Hop> hops;
  for (const Link& link : links_between(nodes.at(from), nodes.at(to))) {
    if (link.fabric) hops.push_back({to, link.address, own});
  }
  return hops;
}

// Returns the nodes that follow `from` on the shortest chain, or none if the fabric does not join the two.
Strings shortest_chain(const Nodes& nodes, const std::string& from, const std::string& to) {
  std::map<std::string, Strings> chains{{from, {}}};
  for (std::deque<std::string> queue{from}; !queue.empty(); queue.pop_front()) {
    for (const auto& [id, inventory] : nodes) {
      if (chains.contains(id) || fabric_hops(nodes, queue.front(), id).empty()) continue;
      (chains[id] = chains[queue.front()]).push_back(id);
      if (id == to) return chains[id];
      queue.push_back(id);
    }
  }
  return {};
}

}  // namespace

std::vector<TransferPath> find_transfer_paths(const Nodes& nodes, const std::string& from, const std::string& to) {
  std::vector<std::vector<TransferPath::Hop>> stages;
  size_t widest = 0;
  for (std::string before = from; const std::string& next : shortest_chain(nodes, from, to))
    widest = std::max(widest, stages.emplace_back(fabric_hops(nodes, std::exchange(before, next), next)).size());
  std::vector<TransferPath> paths(widest, {stages.size() > 1 ? v1::Route::RELAYED : v1::Route::FABRIC});
  for (size_t number = 0; number < widest; ++number) {
    for (const std::vector<TransferPath::Hop>& stage : stages)
      paths[number].hops.push_back(stage[number % stage.size()]);
  }

  std::vector<Link> others = links_between(nodes.at(from), nodes.at(to));
  std::erase_if(others, [](const Link& it) { return it.fabric; });
  const std::string& own = nodes.at(to).address();
  const auto order = [&](const Link& it) { return std::pair(it.quality, it.address == own); };
  if (const std::string best = others.empty() ? own : std::ranges::max(others, {}, order).address;
      best != own && !is_loopback(own))
    paths.push_back({v1::Route::SUBNET, {{to, best}}});
  paths.push_back({v1::Route::ADDRESS, {{to, own}}});
  return paths;
}

}  // namespace sparkd::core
