#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "core/fabric/neighbor_discovery.h"

namespace sparkd::agent {

// Sends and receives the frames of core::NeighborDiscovery, on a thread of its own. Without root it does nothing.
class Announcer {
 public:
  // Both are called on that thread.
  struct Edges {
    std::function<v1::Inventory()> inventory;
    std::function<void()> on_new_neighbour;
  };

  Announcer(const std::string& node_id, Edges edges);

  // For any thread.
  void add_to(v1::Inventory& inventory) const;

 private:
  void run(const std::stop_token& stop);

  const Edges edges_;
  mutable std::mutex mutex_;
  core::NeighborDiscovery hearing_;
  std::jthread thread_;
};

}  // namespace sparkd::agent
