#pragma once

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "sparkd/v1/model.pb.h"

namespace sparkd::core {

// How an agent finds out whose ports its own are cabled to, with or without addresses. Each second, every fabric
// interface broadcasts a frame with its tag. To each one that it hears, it sends a frame as large as its MTU, and then
// a small one that says so. A tag means something only to the controller, which has it from the agent's report.
class NeighborDiscovery {
 public:
  using Time = std::chrono::milliseconds;  // On any monotonic clock.
  static constexpr std::chrono::seconds kPeriod{1};
  static constexpr std::chrono::milliseconds kExpiry{3500};
  static constexpr size_t kMaxNeighbors = 1024;  // Of one interface.

  struct Frame {
    std::string interface;
    std::string peer;  // The other end's hardware address. Empty for all.
    std::string payload;
  };

  explicit NeighborDiscovery(std::string node_id) : node_id_(std::move(node_id)) {}

  // These two return what is to be sent. `interfaces` are those that frames can be sent on.
  std::vector<Frame> tick(const std::vector<v1::Interface>& interfaces, Time now);
  std::vector<Frame> hear(const Frame& frame, Time now);
  void add_to(v1::Interface& interface, Time now) const;

 private:
  struct Neighbor {
    std::string peer;
    Time at{};
    bool large_came = false;
    int losses = 0;  // In a row.
    uint32_t lost_bytes = 0;
  };
  struct InterfaceState {
    uint64_t link_changes = 0;
    uint32_t mtu = 0;
    Time since{};
    std::map<std::string, Neighbor> heard;  // By tag.
  };

  std::string tag_of(const std::string& interface) const;
  std::string payload(char kind, const std::string& interface) const;

  const std::string node_id_;
  std::map<std::string, InterfaceState> interfaces_;  // By interface.
  Time ticked_{};
};

}  // namespace sparkd::core
