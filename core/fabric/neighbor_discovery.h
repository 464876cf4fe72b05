#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// Finds out which ports an agent's own are cabled to, with or without addresses. Each second, every fabric interface
// broadcasts a frame with its tag. Each neighbor is sent a frame as large as the MTU, and then a small one that says
// so. Only the controller can map a tag to a node, from the agents' reports. Pure; one thread at a time.
class NeighborDiscovery {
 public:
  using Time = std::chrono::milliseconds;  // Any monotonic clock will do.
  static constexpr std::chrono::seconds kPeriod{1};
  static constexpr std::chrono::milliseconds kExpiry{3500};
  static constexpr size_t kMaxNeighbors = 1024;  // The limit for one interface.

  struct Frame {
    std::string interface;
    std::string peer;  // The other end's hardware address, or empty for a broadcast.
    std::string payload;
  };

  explicit NeighborDiscovery(std::string node_id) : node_id_(std::move(node_id)) {}

  // tick() and hear() return the frames to send. `interfaces` are the ones on which frames can be sent.
  std::vector<Frame> tick(const std::vector<v1::Interface>& interfaces, Time now);
  std::vector<Frame> hear(const Frame& frame, Time now);
  void add_to(v1::Interface& interface, Time now) const;

 private:
  struct Neighbor {
    std::string peer;
    Time at{};
    bool large_came = false;
    int losses = 0;  // The number of large frames lost in a row.
    uint32_t lost_bytes = 0;
  };
  struct InterfaceState {
    uint64_t link_changes = 0;
    uint32_t mtu = 0;
    Time since{};
    std::map<std::string, Neighbor> heard;  // Keyed by tag.
  };

  std::string tag_of(const std::string& interface) const;
  std::string payload(char kind, const std::string& interface) const;

  const std::string node_id_;
  std::map<std::string, InterfaceState> interfaces_;  // Keyed by name.
  Time ticked_{};
};

}  // namespace sparkd::core
