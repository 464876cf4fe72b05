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
  const uint32_t mtu = ears_.at(interface).mtu;
  std::string text = fmt::format("sparkd1 {} {} {} ", kind, tag_of(interface), mtu);
  if (kind == 'l') text.resize(std::max<size_t>(text.size(), mtu));
  return text;
}

std::vector<NeighborDiscovery::Frame> NeighborDiscovery::tick(const std::vector<v1::Interface>& interfaces, Time now) {
  // After a stall of our own, silence proves nothing.
  std::map<std::string, Ear> before = std::exchange(ears_, {});
  if (now - std::exchange(ticked_, now) > 2 * kPeriod) before.clear();
  std::vector<Frame> frames;
  for (const v1::Interface& interface : interfaces) {
    const std::string& name = interface.name();
    const auto known = before.find(name);
    Ear& ear = ears_[name] = known != before.end() ? std::move(known->second) : Ear{.since = now};
    if (std::exchange(ear.link_changes, interface.link_changes()) != interface.link_changes()) ear.since = now;
    ear.mtu = interface.mtu();
    std::erase_if(ear.heard, [&](const auto& it) { return now - it.second.at > kMemory; });
    frames.push_back({name, "", payload('h', name)});
    for (const auto& [tag, heard] : ear.heard) {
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
  const auto ear = ears_.find(frame.interface);
  // A port's twins may hear each other.
  const auto is_own = [&](const auto& it) { return tag_of(it.first) == tag; };
  if (ear == ears_.end() || !RE2::PartialMatch(frame.payload, form, &kind, &tag, &mtu) ||
      std::ranges::any_of(ears_, is_own))
    return {};
  const bool known = ear->second.heard.contains(tag);
  if (!known && ear->second.heard.size() >= kMostNeighbours) return {};
  Heard& heard = ear->second.heard[tag];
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
  const auto ear = ears_.find(interface.name());
  if (ear == ears_.end() || !interface.up() || now - ticked_ > 2 * kPeriod) return;
  interface.set_listens(ear->second.link_changes == interface.link_changes() && now - ear->second.since > kMemory);
  for (const auto& [tag, heard] : ear->second.heard) {
    v1::Neighbour& neighbour = *interface.add_neighbours();
    neighbour.set_tag(tag);
    neighbour.set_lost_bytes(heard.lost_bytes);
  }
}

}  // namespace sparkd::core
