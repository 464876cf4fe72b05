#include "core/reconcile/timers.h"

#include <algorithm>

namespace sparkd::core {
namespace {

uint64_t situation_of(const v1::Group& group) {
  const v1::Attempt& attempt = group.attempt();
  const bool may_idle_out = attempt.stage() == v1::Attempt::READY && group.role() == v1::Group::TARGET;
  const uint64_t idle_timeout = may_idle_out ? group.outcome().serving().idle_timeout_s() : 0;
  return (idle_timeout << 32U) | (uint64_t{group.recovery().healthy_periods()} << 8U) |
         (attempt.awaits_memory() ? 0x10U : 0U) | static_cast<uint64_t>(attempt.stage());
}

bool is_running(const Cluster& cluster, const v1::Group& group) {
  return !is_live(group.attempt()) ||
         (!group.attempt().hung() &&
          std::ranges::all_of(group.nodes(), [&](const std::string& it) { return cluster.node(it).online; }));
}

}  // namespace

v1::Event set_offline(NodeView& view, const std::string& why) {
  view.online = false;
  v1::Event event = event_of(EventType::kNodeOffline,
                             fmt::format("the node is offline: {}; its ranks are left alone", why), v1::Event::WARNING);
  event.set_node(view.node.name());
  return event;
}

bool awaits_first_reports(const Cluster& cluster) {
  return cluster.uptime < kMaxSilence &&
         std::ranges::any_of(cluster.nodes, [](const auto& it) { return !it.second.silence; });
}

void advance_timers(Cluster& cluster, std::chrono::milliseconds step) {
  cluster.uptime += step;
  for (auto& [id, view] : cluster.nodes) {
    if (view.silence) view.silence = step > kMaxStep ? std::chrono::milliseconds() : *view.silence + step;
    constexpr std::chrono::milliseconds kPeakSpan{1500};
    view.peak_age += step;
    if (view.peak_age >= kPeakSpan) view.memory_peaks = {0, view.memory_peaks[0]};
    view.peak_age %= kPeakSpan;
    view.memory_peaks[0] = std::max(view.memory_peaks[0], view.report.health().memory_available_bytes());
  }
  std::map<std::string, Timer> timers;
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      Timer& timer = timers[group.attempt().id()] = {situation_of(group)};
      const auto before = cluster.timers.find(group.attempt().id());
      if (before == cluster.timers.end() || before->second.situation != timer.situation || step > kMaxStep) continue;
      timer.elapsed = before->second.elapsed + (is_running(cluster, group) ? step : std::chrono::milliseconds());
    }
  }
  cluster.timers = std::move(timers);
}

std::chrono::milliseconds time_in_state(const Cluster& cluster, const v1::Group& group) {
  const auto timer = cluster.timers.find(group.attempt().id());
  return timer != cluster.timers.end() && timer->second.situation == situation_of(group) ? timer->second.elapsed
                                                                                         : std::chrono::milliseconds();
}

}  // namespace sparkd::core
