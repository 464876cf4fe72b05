#include "core/doctor/selftest.h"

#include "core/fabric/link_speed.h"
#include "core/fabric/nccl_probe.h"
#include "core/model/fault.h"
#include "core/model/phase.h"
#include "core/text/sizes.h"

namespace sparkd::core {

v1::SelftestStep finished_step(const std::string& id, const std::string& subject, const Result<std::string>& outcome) {
  v1::SelftestStep step;
  step.set_id(id);
  step.set_subject(subject);
  step.set_outcome(outcome ? v1::SelftestStep::PASSED : v1::SelftestStep::FAILED);
  step.set_detail(split(outcome ? *outcome : one_line(outcome.error()), '\n').front());
  if (!outcome) *step.mutable_fault() = to_fault(outcome.error());
  return step;
}

v1::SelftestStep skipped_step(const std::string& id, const std::string& subject, const std::string& reason) {
  v1::SelftestStep step = finished_step(id, subject, reason);
  step.set_outcome(v1::SelftestStep::SKIPPED);
  return step;
}

// A deployment that has failed says nothing about the machines, and later steps repeat the stored tests.
v1::SelftestStep judge_checks(const v1::Examination& examination) {
  size_t warnings = 0;
  for (const v1::Check& check : examination.checks()) {
    if (has(words_of("deployment link-test slow-link nccl-probe"), check.id())) continue;
    if (check.level() == v1::Check::ERROR)
      return finished_step("doctor", check.subject(), fail(check.message(), "run `sparkd doctor`"));
    warnings += check.level() == v1::Check::WARNING ? 1 : 0;
  }
  return finished_step("doctor", "", "no error, and " + count_of(warnings, "warning"));
}

v1::SelftestStep judge_nvml(const v1::NodeStatus& node) {
  if (node.inventory().gpus() == 0) return skipped_step("nvml", node.name(), "it has no NVIDIA GPU");
  const v1::NvmlSample& nvml = node.health().nvml();
  const char* remedy = "compare `sparkd top` with `nvidia-smi` there";
  if (nvml.gpus().empty() || !nvml.error().empty())
    return finished_step("nvml", node.name(), fail(nvml.error().empty() ? "NVML lists no GPU" : nvml.error(), remedy));
  const v1::GpuSample& gpu = nvml.gpus(0);
  if (!gpu.has_utilization_ratio() || !gpu.has_clock_hertz() || !gpu.has_power_watts() || !gpu.has_celsius())
    return finished_step("nvml", node.name(), fail("NVML leaves out the load, clock, power or temperature", remedy));
  return finished_step(
      "nvml", node.name(),
      fmt::format("{}, driver {}: {:.0f} % busy, {:.0f} MHz, {:.0f} W, {:.0f} °C", gpu.name(), nvml.driver(),
                  gpu.utilization_ratio() * 100, gpu.clock_hertz() / 1e6, gpu.power_watts(), gpu.celsius()));
}

v1::SelftestStep judge_link(const v1::LinkResult& result) {
  const std::string subject = fmt::format("{}:{} -> {}", result.node(), result.interface(), result.peer());
  const char* remedy = "`sparkd doctor` has the remedy";
  if (!result.error().empty()) return finished_step("rdma", subject, fail(result.error(), remedy));
  if (!result.has_rdma_bits_per_second())
    return skipped_step("rdma", subject, result.note().empty() ? "the link has no RDMA" : result.note());
  const std::string rate = bit_rate_text(result.rdma_bits_per_second());
  if (is_slow(result)) {
    const std::string expected = bit_rate_text(result.expected_bits_per_second());
    return finished_step("rdma", subject, fail(fmt::format("{}, where about {} is usual", rate, expected), remedy));
  }
  return finished_step("rdma", subject, fmt::format("{}, {:.2f} µs", rate, result.rdma_latency_seconds() * 1e6));
}

v1::SelftestStep judge_nccl(const v1::ProbeRecord& record) {
  const std::string subject = join({record.nodes().begin(), record.nodes().end()}, ", ");
  const std::string detail = "the probe " + describe(record);
  if (record.result().verdict() == v1::NcclResult::CANNOT_RUN) return skipped_step("nccl", subject, detail);
  const bool passed = record.result().verdict() == v1::NcclResult::PASSED && !record.slow();
  return finished_step("nccl", subject, passed ? Result<std::string>(detail) : fail(detail, remedy_for(record)));
}

std::optional<v1::SelftestStep> judge_cabling(const v1::Examination& examination) {
  for (const v1::Check& check : examination.checks()) {
    if (has(words_of("no-link no-address no-gid no-subnet link-down silent-link"), check.id()))
      return finished_step("rdma", check.subject(), fail(check.message(), check.remedy()));
  }
  return std::nullopt;
}

// An engine that is starting sizes its cache by the free memory, and a job may be measuring something.
std::string lack_of_room(const v1::ClusterStatus& status, const Strings& nodes, double share) {
  for (const auto* all : {&status.workloads(), &status.jobs()}) {
    for (const v1::WorkloadStatus& other : *all) {
      const bool busy = has(std::array{v1::PREPARING, v1::STARTING, v1::RESTARTING, v1::RUNNING}, other.phase());
      if (busy && !other.serving().selftest() &&
          std::ranges::any_of(other.groups(0).ranks(), [&](const v1::RankStatus& it) { return has(nodes, it.node()); }))
        return fmt::format("another workload is {} on these nodes; wait for that", name_of(other.phase()));
    }
  }
  for (const v1::NodeStatus& node : status.nodes()) {
    const v1::Health& health = node.health();
    const uint64_t needed =
        health.guard().floor_bytes() + static_cast<uint64_t>(share * static_cast<double>(health.memory_total_bytes()));
    if (has(nodes, node.name()) && health.memory_available_bytes() < needed)
      return fmt::format("{} has {} available, and the step needs {}; stop a model there to run it", node.name(),
                         memory_text(health.memory_available_bytes()), memory_text(needed));
  }
  return "";
}

std::string name_of(v1::SelftestStep::Outcome outcome) {
  return lower(v1::SelftestStep::Outcome_Name(outcome));
}

std::string steps_text(const SelftestSteps& steps) {
  size_t widest = std::string_view("WHERE").size();
  for (const v1::SelftestStep& step : steps) widest = std::max(widest, step.subject().size());
  Strings lines;
  const auto add = [&](const std::string& id, const std::string& where, const std::string& result,
                       const std::string& detail) {
    lines.push_back(fmt::format("{:9}  {:{}}  {:7}  {}", id, where, widest, result, detail));
  };
  add("STEP", "WHERE", "RESULT", "DETAIL");
  for (const v1::SelftestStep& step : steps)
    add(step.id(), step.subject().empty() ? "-" : step.subject(), name_of(step.outcome()), step.detail());
  return join(lines, "\n");
}

std::string failures_text(const SelftestSteps& steps) {
  Strings lines;
  for (const v1::SelftestStep& step : steps) {
    if (!step.has_fault()) continue;
    lines.push_back(fmt::format("{}: {}", step.id(), one_line(to_error(step.fault()))));
    for (const std::string& line : step.fault().output()) lines.push_back("  | " + line);
    if (!step.fault().remedy().empty() && !step.fault().see_log())
      lines.push_back("  remedy: " + step.fault().remedy());
  }
  return join(lines, "\n");
}

}  // namespace sparkd::core
