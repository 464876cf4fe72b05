#include "core/fabric/neighbor_discovery.h"

#include <utility>

#include <fmt/core.h>
#include <re2/re2.h>

#include "core/text/text.h"

namespace sparkd::core {

std::string NeighborDiscovery::tag_of(const std::string& interface) const {
  return fingerprint(node_id_ + "/" + interface);
}

// The kinds are `h` for hello, `l` for large and `s` for "I have sent a large one". Anything may follow the fields.
std::string NeighborDiscovery::payload(char kind, const std::string& interface) const {
  const uint32_t mtu = interfaces_.at(interface).mtu;
  std::string text = fmt::format("sparkd1 {} {} {} ", kind, tag_of(interface), mtu);
  if (kind == 'l') text.resize(std::max<size_t>(text.size(), mtu));
  return text;
}

std::vector<NeighborDiscovery::Frame> NeighborDiscovery::tick(const std::vector<v1::Interface>& interfaces, Time now) {
  // After a stall of our own, silence proves nothing.
  std::map<std::string, InterfaceState> before = std::exchange(interfaces_, {});
  if (now - std::exchange(ticked_, now) > 2 * kPeriod) before.clear();
  std::vector<Frame> frames;
  for (const v1::Interface& interface : interfaces) {
    const std::string& name = interface.name();
    const auto known = before.find(name);
    InterfaceState& state = interfaces_[name] =
        known != before.end() ? std::move(known->second) : InterfaceState{.since = now};
    if (std::exchange(state.link_changes, interface.link_changes()) != interface.link_changes()) state.since = now;
    state.mtu = interface.mtu();
    std::erase_if(state.heard, [&](const auto& it) { return now - it.second.at > kExpiry; });
    frames.push_back({name, "", payload('h', name)});
    for (const auto& [tag, heard] : state.heard) {
      for (const char kind : {'l', 's'}) frames.push_back({name, heard.peer, payload(kind, name)});
    }
  }
  return frames;
}

std::vector<NeighborDiscovery::Frame> NeighborDiscovery::hear(const Frame& frame, Time now) {
  static const RE2 form(R"(^sparkd1 ([hls]) ([0-9a-f]{16}) (\d{1,6}) )", RE2::Latin1);
  char kind = 0;
  std::string tag;
  uint32_t mtu = 0;
  const auto state = interfaces_.find(frame.interface);
  // A port's twins may hear each other.
  const auto is_own = [&](const auto& it) { return tag_of(it.first) == tag; };
  if (state == interfaces_.end() || !RE2::PartialMatch(frame.payload, form, &kind, &tag, &mtu) ||
      std::ranges::any_of(interfaces_, is_own))
    return {};
  const bool known = state->second.heard.contains(tag);
  if (!known && state->second.heard.size() >= kMaxNeighbors) return {};
  Neighbor& heard = state->second.heard[tag];
  heard.peer = frame.peer;
  heard.at = now;
  if (kind == 'l') heard.large_came = true;
  if (kind == 's') {
    heard.losses = std::exchange(heard.large_came, false) ? 0 : std::min(heard.losses + 1, 3);
    heard.lost_bytes = heard.losses == 3 ? mtu : 0;
  }
  if (known) return {};
  return {{frame.interface, frame.peer, payload('h', frame.interface)}};
}

void NeighborDiscovery::add_to(v1::Interface& interface, Time now) const {
  interface.set_tag(tag_of(interface.name()));
  const auto state = interfaces_.find(interface.name());
  if (state == interfaces_.end() || !interface.up() || now - ticked_ > 2 * kPeriod) return;
  interface.set_listens(state->second.link_changes == interface.link_changes() && now - state->second.since > kExpiry);
  for (const auto& [tag, heard] : state->second.heard) {
    v1::Neighbour& neighbour = *interface.add_neighbours();
    neighbour.set_tag(tag);
    neighbour.set_lost_bytes(heard.lost_bytes);
  }
}

}  // namespace sparkd::core
