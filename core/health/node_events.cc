#include "core/health/node_events.h"

#include <utility>

namespace sparkd::core {

std::vector<v1::Event> NodeEvents::read(const NodeView& view, const v1::Health& health, bool known, int64_t unix_ms) {
  std::vector<v1::Event> events;
  const auto add_event = [&](EventType type, const std::string& message, v1::Event::Severity severity) {
    events.emplace_back(event_of(type, message, severity)).set_node(view.node.name());
  };
  const v1::Health& before = view.report.health();
  // After the controller starts, a recent Xid may be reported twice, which is better than never.
  constexpr double kRecentSeconds = 3600;
  const v1::XidSample& xids = health.xids();
  if (xids.count() > 0 && std::exchange(last_xids_[view.node.id()], xids.last_sequence()) != xids.last_sequence() &&
      (static_cast<double>(unix_ms) / 1000) - xids.last_unix_seconds() < kRecentSeconds)
    add_event(EventType::kGpuXid, "the GPU's driver reports: " + xids.last_line(), v1::Event::ERROR);
  if (before.xids().pcie_error().empty() && !xids.pcie_error().empty())
    add_event(EventType::kPcieError,
              "the ConnectX has had a PCIe error, after which nodes have locked up; reboot soon: " + xids.pcie_error(),
              v1::Event::ERROR);
  if (before.nvml().error().empty() && !health.nvml().error().empty())
    add_event(EventType::kGpuError, health.nvml().error(), v1::Event::WARNING);
  if (known && health.guard().warnings() > before.guard().warnings())
    add_event(EventType::kMemoryLow, health.guard().last_warning(), v1::Event::WARNING);
  return events;
}

}  // namespace sparkd::core
