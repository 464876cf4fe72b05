#include "agent/host/neighbor_announcer.h"

#include "core/model/host.h"
#include "platform/clock.h"
#include "platform/ethernet.h"

namespace sparkd::agent {

using core::NeighborDiscovery;
using platform::monotonic_time;

NeighborAnnouncer::NeighborAnnouncer(const std::string& node_id, Callbacks callbacks)
    : callbacks_(std::move(callbacks)), discovery_(node_id), thread_(std::bind_front(&NeighborAnnouncer::run, this)) {}

void NeighborAnnouncer::add_to(v1::Inventory& inventory) const {
  const std::scoped_lock lock(mutex_);
  for (v1::Interface& interface : *inventory.mutable_interfaces()) {
    if (core::is_fabric(interface)) discovery_.add_to(interface, monotonic_time());
  }
}

void NeighborAnnouncer::run(const std::stop_token& stop) {
  const platform::FrameSocket socket;
  const auto send = [&](const auto& decide) {
    std::unique_lock lock(mutex_);
    const std::vector<NeighborDiscovery::Frame> frames = decide();
    lock.unlock();
    for (const NeighborDiscovery::Frame& it : frames) socket.send({it.interface, it.peer, it.payload});
    return !frames.empty();
  };
  while (socket && !stop.stop_requested()) {
    const v1::Inventory inventory = callbacks_.inventory();
    std::vector<v1::Interface> ports;
    std::ranges::copy_if(inventory.interfaces(), std::back_inserter(ports), [&](const v1::Interface& it) {
      return core::is_fabric(it) && it.up() && socket.can_use(it.name());
    });
    send([&] { return discovery_.tick(ports, monotonic_time()); });
    bool reported = false;
    for (const auto due = monotonic_time() + NeighborDiscovery::kPeriod;
         monotonic_time() < due &&
         platform::wait_readable(socket.descriptor(), stop,
                                 std::max(due - monotonic_time(), NeighborDiscovery::Time())) ==
             platform::Wake::kReadable;) {
      const auto frame = socket.receive();
      if (frame &&
          send([&] { return discovery_.hear({frame->interface, frame->peer, frame->payload}, monotonic_time()); }) &&
          !std::exchange(reported, true))
        callbacks_.on_new_neighbor();
    }
  }
}

}  // namespace sparkd::agent
