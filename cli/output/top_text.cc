#include "cli/output/top_text.h"

#include <array>
#include <cmath>

#include "cli/output/start_text.h"
#include "cli/output/terminal.h"
#include "core/model/phase.h"
#include "core/report/summary.h"

namespace sparkd::cli {
namespace {

using core::Strings;

constexpr double kGiB = 1U << 30U;

std::string figure(bool known, double value, const char* unit = "", int decimals = 0) {
  return known ? fmt::format("{:.{}f}{}", value, decimals, unit) : "-";
}

std::string bit_rate(bool known, double bytes) {
  return 8 * bytes >= 1e9 ? figure(known, 8 * bytes / 1e9, " Gb/s", 1) : figure(known, 8 * bytes / 1e6, " Mb/s", 1);
}

std::string memory_bar(const v1::Health& health) {
  constexpr int kWidth = 10;
  if (health.memory_total_bytes() == 0 || !health.has_memory_available_bytes()) return "-";
  const auto total = static_cast<double>(health.memory_total_bytes());
  const double used = std::max(0.0, total - static_cast<double>(health.memory_available_bytes()));
  return fmt::format("[{:.<{}}] {:.1f}/{:.1f}", std::string(std::lround(kWidth * used / total), '#'), kWidth,
                     used / kGiB, total / kGiB);
}

std::string sparkline(const std::deque<double>& values) {
  constexpr std::array kBars{"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  std::string line;
  for (const double value : values) {
    const double share = value > 0 ? std::min(1.0, value / std::ranges::max(values)) : 0;
    line += kBars.at(static_cast<size_t>(std::ceil(share * (kBars.size() - 1))));
  }
  return line;
}

std::string nodes(const v1::ClusterStatus& status) {
  std::vector<Strings> rows{{"NODE", "STATE", "MEMORY USED, GiB", "CPU", "GPU", "CLOCK", "POWER", "HOTTEST"}};
  std::string notes;
  for (const v1::NodeStatus& node : status.nodes()) {
    const v1::Health& health = node.health();
    const auto& gpus = health.nvml().gpus();
    const std::optional<double> celsius = core::hottest(health);
    for (int index = 0; index < std::max(1, gpus.size()); ++index) {
      const v1::GpuSample gpu = gpus.empty() ? v1::GpuSample() : gpus[index];
      Strings& row = rows.emplace_back(
          Strings{node.name(), node.online() ? "online" : "offline", memory_bar(health),
                  figure(health.host().has_cpu_busy_ratio(), 100 * health.host().cpu_busy_ratio(), "%"),
                  figure(gpu.has_utilization_ratio(), 100 * gpu.utilization_ratio(), "%"),
                  figure(gpu.has_clock_hertz(), gpu.clock_hertz() / 1e6, " MHz"),
                  figure(gpu.has_power_watts(), gpu.power_watts(), " W"),
                  figure(celsius.has_value(), celsius.value_or(0), " C")});
      if (index > 0) std::fill_n(row.begin(), 4, "");
      if (const Strings reasons = core::slowdowns(gpu); !reasons.empty())
        notes += fmt::format("\n{}: GPU {} is held back by {}", node.name(), gpu.index(), core::join(reasons, ", "));
    }
    if (!health.nvml().error().empty()) notes += fmt::format("\n{}: {}", node.name(), health.nvml().error());
  }
  return rows.size() > 1 ? table(rows) + notes : "No node has joined.";
}

std::string links(const v1::ClusterStatus& status) {
  std::vector<Strings> rows{{"NODE", "LINK", "RDMA DEVICE", "SPEED", "IN", "OUT"}};
  for (const v1::NodeStatus& node : status.nodes()) {
    for (const v1::LinkSample& link : node.health().links()) {
      rows.push_back({node.name(), link.interface(), or_dash(link.rdma_device()),
                      link.up() ? bit_rate(link.has_speed_bytes_per_second(), link.speed_bytes_per_second()) : "down",
                      bit_rate(link.up() && link.has_received_bytes_per_second(), link.received_bytes_per_second()),
                      bit_rate(link.up() && link.has_sent_bytes_per_second(), link.sent_bytes_per_second())});
    }
  }
  return rows.size() > 1 ? "\n\n" + table(rows) : "";
}

std::string notes_on(const v1::WorkloadStatus& workload) {
  std::string notes;
  for (const std::string& note : {workload.reason(), workload.traffic().error()}) {
    if (!note.empty()) notes += fmt::format("\n{}: {}", workload.name(), note);
  }
  const v1::GroupStatus& group = workload.groups(0);
  if (group.stage() >= v1::Attempt::READY || group.stage_seconds().empty()) return notes;
  const v1::Amount& phase = *group.stage_seconds().rbegin();
  notes += fmt::format("\n{}: {} for {:.0f} s", workload.name(), phase.name(), phase.value());
  if (group.has_start()) notes += fmt::format(" ({})", present_phase_text(group));
  for (const v1::RankStatus& rank : group.ranks()) {
    if (!rank.activity().empty()) notes += fmt::format("; rank {}: {}", rank.rank(), rank.activity());
  }
  return notes;
}

}  // namespace

void TopText::remember(const v1::ClusterStatus& status) {
  constexpr size_t kMaxRates = 20;
  constexpr int64_t kStepMs = 1900;  // Engines are read every two seconds.
  if (std::abs(status.unix_ms() - remembered_unix_ms_) < kStepMs) return;
  remembered_unix_ms_ = status.unix_ms();
  auto earlier = std::exchange(rates_, {});
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    if (workload.endpoint().empty()) continue;
    std::deque<double>& rates = rates_[workload.name()] = std::move(earlier[workload.name()]);
    if (workload.traffic().has_generation_tokens_per_second())
      rates.push_back(workload.traffic().generation_tokens_per_second());
    if (rates.size() > kMaxRates) rates.pop_front();
  }
}

std::string TopText::deployments(const v1::ClusterStatus& status, const std::string& selected) const {
  const std::string margin = selected.empty() ? "" : "  ";
  std::vector<Strings> rows{{margin + "DEPLOYMENT", "PHASE", "RUN", "WAIT", "KV", "PROMPT/S", "TOKENS/S", ""}};
  std::string notes;
  for (const v1::WorkloadStatus& workload : status.workloads()) {
    const v1::Traffic& it = workload.traffic();
    rows.push_back({(workload.name() == selected ? "> " : margin) + workload.name(), core::name_of(workload.phase()),
                    figure(it.has_requests_running(), it.requests_running()),
                    figure(it.has_requests_waiting(), it.requests_waiting()),
                    figure(it.has_kv_cache_usage_ratio(), 100 * it.kv_cache_usage_ratio(), "%"),
                    figure(it.has_prompt_tokens_per_second(), it.prompt_tokens_per_second()),
                    figure(it.has_generation_tokens_per_second(), it.generation_tokens_per_second(), "", 1),
                    rates_.contains(workload.name()) ? sparkline(rates_.at(workload.name())) : ""});
    notes += notes_on(workload);
  }
  return rows.size() > 1 ? table(rows) + notes : "No deployments.";
}

std::string TopText::next(const v1::ClusterStatus& status, const std::string& selected) {
  remember(status);
  return fmt::format("sparkd {}  {}\n\n{}\n\n{}{}", status.version(), local_time(status.unix_ms()),
                     deployments(status, selected), nodes(status), links(status));
}

}  // namespace sparkd::cli
