#include "core/report/history.h"

#include <cmath>

#include "core/report/summary.h"

namespace sparkd::core {
namespace {

enum Figure : unsigned char { kGenerated, kPrompt, kRunning, kMemory, kCpu, kGpu, kPower, kTemperature, kSent };
using Figures = decltype(HistorySample::figures);

void add_to(Figures& figures, Figure figure, bool known, double value) {
  if (known && std::isfinite(value)) figures.at(figure) = figures.at(figure).value_or(0) + value;
}

void add_traffic(Figures& figures, const v1::Traffic& it) {
  add_to(figures, kGenerated, it.has_generation_tokens_per_second(), it.generation_tokens_per_second());
  add_to(figures, kPrompt, it.has_prompt_tokens_per_second(), it.prompt_tokens_per_second());
  add_to(figures, kRunning, it.has_requests_running(), it.requests_running());
}

void add_memory_and_power(Figures& figures, const v1::Health& it) {
  add_to(figures, kMemory, it.has_memory_total_bytes() && it.has_memory_available_bytes(),
         static_cast<double>(it.memory_total_bytes()) - static_cast<double>(it.memory_available_bytes()));
  for (const v1::GpuSample& gpu : it.nvml().gpus()) add_to(figures, kPower, gpu.has_power_watts(), gpu.power_watts());
}

std::map<std::string, Figures> figures_in(const v1::ClusterStatus& status) {
  std::map<std::string, Figures> all;
  for (const v1::NodeStatus& node : status.nodes()) {
    if (!node.online()) continue;
    const v1::Health& health = node.health();
    Figures& figures = all[subject_of("node", node.name())];
    add_memory_and_power(figures, health);
    add_memory_and_power(all[kClusterSubject], health);
    add_to(figures, kCpu, health.host().has_cpu_busy_ratio(), health.host().cpu_busy_ratio());
    figures.at(kTemperature) = hottest(health);
    for (const v1::GpuSample& gpu : health.nvml().gpus())
      add_to(figures, kGpu, gpu.has_utilization_ratio(), gpu.utilization_ratio() / health.nvml().gpus_size());
    for (const v1::LinkSample& link : health.links())
      add_to(figures, kSent, link.has_sent_bytes_per_second(), link.sent_bytes_per_second());
  }
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    if (!workload.has_traffic()) continue;
    add_traffic(all[subject_of("deployment", workload.name())], workload.traffic());
    add_traffic(all[kClusterSubject], workload.traffic());
  }
  return all;
}

}  // namespace

std::vector<HistorySample> MinuteMeans::add(const v1::ClusterStatus& status) {
  std::vector<HistorySample> finished;
  if (const int64_t minute_ms = status.unix_ms() / kSampleStepMs * kSampleStepMs; minute_ms != minute_ms_) {
    finished = so_far();
    sums_.clear();
    minute_ms_ = minute_ms;
  }
  for (const auto& [subject, figures] : figures_in(status)) {
    for (size_t at = 0; at < figures.size(); ++at) {
      Sum& sum = sums_[subject].at(at);
      if (const std::optional<double>& value = figures.at(at)) sum = {sum.total + *value, sum.count + 1};
    }
  }
  return finished;
}

std::vector<HistorySample> MinuteMeans::so_far() const {
  std::vector<HistorySample> samples;
  for (const auto& [subject, sums] : sums_) {
    HistorySample& sample = samples.emplace_back(HistorySample{minute_ms_, subject});
    std::ranges::transform(sums, sample.figures.begin(), [](const Sum& it) {
      return it.count > 0 ? std::optional(it.total / it.count) : std::nullopt;
    });
  }
  return samples;
}

}  // namespace sparkd::core
