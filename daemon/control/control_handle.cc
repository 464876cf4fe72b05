#include "daemon/control/control_handle.h"

#include "core/reconcile/timers.h"
#include "daemon/control/controller.h"

namespace sparkd::daemon {

ControlHandle::ControlHandle(Controller& controller)
    : controller_(&controller), state_(controller.state()), sessions_(controller.sessions()) {}

void ControlHandle::record(core::EventType type, const std::string& message) const {
  call([&](State& state) { state.record(type, "", message, v1::Event::INFO); });
}

v1::ClusterStatus ControlHandle::status() const {
  return controller_->loop_.call([this] { return controller_->status(); });
}

void ControlHandle::await_nodes() const {
  for (uint64_t seen = 0; read(core::awaits_first_reports);) await_change(seen);
}

bool ControlHandle::await_change(uint64_t& seen, std::chrono::milliseconds timeout) const {
  return controller_->changes_.wait(seen, timeout);
}

std::jthread ControlHandle::watch(std::function<void(const std::stop_token&)> work) const {
  return std::jthread([&changes = controller_->changes_, work = std::move(work)](const std::stop_token& stop) {
    const std::stop_callback wake(stop, [&] { changes.notify(); });
    for (uint64_t seen = 0; !stop.stop_requested(); changes.wait(seen, std::chrono::seconds(1))) work(stop);
  });
}

Result<> ControlHandle::prepare_change() const {
  TRY(check_not_held(state_->cluster()));
  controller_->note_addresses();      // A node may only just have joined.
  controller_->gateway()->publish();  // The change must see the requests that are in flight now.
  return {};
}

Result<> check_not_held(const core::Cluster& cluster) {
  if (!cluster.held) return {};
  return fail("the controller was restored from a backup, and starts and stops nothing until you have confirmed that",
              "run `sparkd restore` to see what differs, and to confirm");
}

}  // namespace sparkd::daemon
