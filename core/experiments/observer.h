#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <string>

#include "core/health/engine_metrics.h"
#include "sparkd/v1/experiments.pb.h"

// Sums up the memory, energy and throttling that are seen during a benchmark. Pure; any thread.
namespace sparkd::core {

// Sums up what a deployment's nodes and its engine report over a stretch of time.
class RunObserver {
 public:
  // Call this at least as often as the nodes report. `engine` may be null.
  void see(const Cluster& cluster, const v1::Group& group, const EngineReading* engine, std::chrono::milliseconds now);
  // Looks only at the memory of the group's nodes.
  void see_memory(const Cluster& cluster, const v1::Group& group);
  const v1::Observed& observed() const { return observed_; }

 private:
  void see_node(const std::string& id, const v1::Health& health, double seconds);
  void see_engine(const EngineReading& engine);

  v1::Observed observed_;
  std::optional<std::chrono::milliseconds> seen_at_;
  std::map<std::string, v1::Health> before_;  // Each node's previous sample.
  std::optional<EngineReading> reading_;
  // The energy since `reading_`, which counts if the next reading shows that the engine has worked.
  std::optional<double> joules_;
  double gpu_seconds_ = 0;
  double slowed_seconds_ = 0;
  double drafted_ = 0;
  double accepted_ = 0;
};

// Combines the observations of all of a variant's points.
v1::Observed observed_over(const v1::Variant& variant);

// Returns the energy for each generated token, which includes that spent on prompts.
inline std::optional<double> joules_per_token(const v1::Observed& observed) {
  if (!observed.has_energy_joules() || observed.generated_tokens() <= 0) return std::nullopt;
  return observed.energy_joules() / observed.generated_tokens();
}

}  // namespace sparkd::core
