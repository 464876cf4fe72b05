#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "core/fabric/neighbor_discovery.h"

namespace sparkd::agent {

// Sends and receives the frames of core::NeighborDiscovery, on a thread of its own. Without root it does nothing. Any
// thread may call add_to().
class NeighborAnnouncer {
 public:
  // The announcer's thread calls these.
  struct Callbacks {
    std::function<v1::Inventory()> inventory;
    std::function<void()> on_new_neighbor;
  };

  NeighborAnnouncer(const std::string& node_id, Callbacks callbacks);

  void add_to(v1::Inventory& inventory) const;

 private:
  void run(const std::stop_token& stop);

  const Callbacks callbacks_;
  mutable std::mutex mutex_;
  core::NeighborDiscovery discovery_;
  std::jthread thread_;
};

}  // namespace sparkd::agent
