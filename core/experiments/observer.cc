#include "core/experiments/observer.h"

#include "core/guard/rule.h"
#include "core/report/summary.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

void note_reasons(v1::Observed& observed, const auto& reasons) {
  for (const std::string& reason : reasons) {
    if (!has(observed.throttle_reasons(), reason)) observed.add_throttle_reasons(reason);
  }
}

void note_memory(v1::Observed& observed, uint64_t used, uint64_t available, int64_t headroom) {
  observed.set_peak_memory_bytes(std::max(observed.peak_memory_bytes(), used));
  if (!observed.has_least_available_bytes() || available < observed.least_available_bytes())
    observed.set_least_available_bytes(available);
  if (!observed.has_least_headroom_bytes() || headroom < observed.least_headroom_bytes())
    observed.set_least_headroom_bytes(headroom);
}

// A counter that has started over counts from 0.
uint64_t rise(uint64_t before, uint64_t after) {
  return after >= before ? after - before : after;
}

}  // namespace

void RunObserver::see(const Cluster& cluster, const v1::Group& group, const EngineReading* engine,
                      std::chrono::milliseconds now) {
  const double seconds = std::chrono::duration<double>(now - seen_at_.value_or(now)).count();
  seen_at_ = now;
  if (group.outcome().start_seconds() > 0) observed_.set_start_seconds(group.outcome().start_seconds());
  if (const auto requests = cluster.usage.requests.find(group.attempt().id());
      requests != cluster.usage.requests.end() && requests->second > 0)
    observed_.set_other_requests(true);
  see_memory(cluster, group);
  for (const std::string& id : group.nodes()) {
    if (cluster.node(id).online) see_node(id, cluster.node(id).report.health(), seconds);
  }
  if (engine != nullptr && engine->error.empty() && (!reading_ || reading_->agent_ms != engine->agent_ms))
    see_engine(*engine);
}

void RunObserver::see_memory(const Cluster& cluster, const v1::Group& group) {
  for (const std::string& id : group.nodes()) {
    const v1::Health& health = cluster.node(id).report.health();
    const uint64_t floor = floor_on(health.guard(), group.attempt().plan().supervision());
    const uint64_t available = health.memory_available_bytes();
    if (cluster.node(id).online && health.has_memory_available_bytes())
      note_memory(observed_, less_or_zero(health.memory_total_bytes(), available), available,
                  static_cast<int64_t>(available) - static_cast<int64_t>(floor));
  }
}

void RunObserver::see_node(const std::string& id, const v1::Health& health, double seconds) {
  const v1::Health before = std::exchange(before_.try_emplace(id, health).first->second, health);
  observed_.set_guard_warnings(observed_.guard_warnings() + rise(before.guard().warnings(), health.guard().warnings()));
  observed_.set_guard_kills(observed_.guard_kills() + rise(before.guard().kills(), health.guard().kills()));
  for (int index = 0; index < std::min(health.nvml().gpus_size(), before.nvml().gpus_size()); ++index) {
    const v1::GpuSample& gpu = health.nvml().gpus(index);
    const v1::GpuSample& earlier = before.nvml().gpus(index);
    if (gpu.has_energy_joules() && earlier.has_energy_joules()) {
      joules_ = joules_.value_or(0) + std::max(gpu.energy_joules() - earlier.energy_joules(), 0.0);
    } else if (gpu.has_power_watts()) {
      joules_ = joules_.value_or(0) + gpu.power_watts() * seconds;
    }
    if (gpu.has_stuck_clock_hertz()) observed_.set_stuck_clock_hertz(gpu.stuck_clock_hertz());
    if (gpu.throttled().empty()) continue;
    const Strings reasons = slowdowns(gpu);
    note_reasons(observed_, reasons);
    gpu_seconds_ += seconds;
    if (!reasons.empty()) slowed_seconds_ += seconds;
    if (gpu_seconds_ > 0) observed_.set_throttled_ratio(slowed_seconds_ / gpu_seconds_);
  }
}

void RunObserver::see_engine(const EngineReading& engine) {
  const std::optional<EngineReading> before =
      std::exchange(reading_, EngineReading{.measures = engine.measures, .agent_ms = engine.agent_ms});
  const std::optional<double> joules = std::exchange(joules_, std::nullopt);
  if (!before) return;
  const auto value = [](const EngineReading& reading, Measure measure) {
    const auto found = reading.measures.values.find(measure);
    return found != reading.measures.values.end() ? found->second : 0;
  };
  const auto added = [&](Measure measure) { return std::max(value(engine, measure) - value(*before, measure), 0.0); };
  using enum Measure;
  observed_.set_peak_waiting_requests(std::max(observed_.peak_waiting_requests(), value(engine, kWaiting)));
  observed_.set_peak_kv_usage_ratio(std::max(observed_.peak_kv_usage_ratio(), value(engine, kKvUsage)));
  observed_.set_preemptions(observed_.preemptions() + added(kPreemptions));
  if (added(kPromptTokens) + added(kGenerationTokens) + value(engine, kRunning) + value(*before, kRunning) <= 0) return;
  if (joules) observed_.set_energy_joules(observed_.energy_joules() + *joules);
  observed_.set_generated_tokens(observed_.generated_tokens() + added(kGenerationTokens));
  drafted_ += added(kDraftTokens);
  accepted_ += added(kAcceptedTokens);
  // SGLang has only a ratio of its own.
  if (drafted_ > 0 || (value(engine, kDraftTokens) == 0 && value(engine, kAcceptance) > 0))
    observed_.set_acceptance_ratio(drafted_ > 0 ? accepted_ / drafted_ : value(engine, kAcceptance));
}

v1::Observed observed_over(const v1::Variant& variant) {
  v1::Observed all;
  double seconds = 0;
  double throttled_seconds = 0;
  double speculated_tokens = 0;
  double accepted = 0;
  for (const v1::Point& point : variant.points()) {
    const v1::Observed& it = point.observed();
    if (it.has_start_seconds() && !all.has_start_seconds()) all.set_start_seconds(it.start_seconds());
    if (it.has_peak_memory_bytes())
      note_memory(all, it.peak_memory_bytes(), it.least_available_bytes(), it.least_headroom_bytes());
    if (it.has_energy_joules()) all.set_energy_joules(all.energy_joules() + it.energy_joules());
    if (it.has_generated_tokens()) all.set_generated_tokens(all.generated_tokens() + it.generated_tokens());
    if (it.has_acceptance_ratio() && it.generated_tokens() > 0) {
      accepted += it.acceptance_ratio() * it.generated_tokens();
      speculated_tokens += it.generated_tokens();
      all.set_acceptance_ratio(accepted / speculated_tokens);
    }
    if (it.has_throttled_ratio()) {
      const double own = std::max(static_cast<double>(point.ended_unix_ms() - point.began_unix_ms()) / 1000, 1.0);
      throttled_seconds += it.throttled_ratio() * own;
      seconds += own;
      all.set_throttled_ratio(throttled_seconds / seconds);
    }
    note_reasons(all, it.throttle_reasons());
    all.set_guard_warnings(all.guard_warnings() + it.guard_warnings());
    all.set_guard_kills(all.guard_kills() + it.guard_kills());
    all.set_other_requests(all.other_requests() || it.other_requests());
  }
  return all;
}

}  // namespace sparkd::core
