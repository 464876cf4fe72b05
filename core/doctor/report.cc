#include "core/doctor/report.h"

#include <re2/re2.h>

#include "core/doctor/redaction.h"
#include "core/doctor/selftest.h"
#include "core/fabric/drawing.h"
#include "core/model/phase.h"
#include "core/report/summary.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

// Hides account names only in the checks that name one, since an account may be called `spark` or `nvidia`.
std::vector<v1::Check> without_accounts(const DoctorInput& input, std::vector<v1::Check> checks) {
  for (v1::Check& check : checks) {
    if (check.id() != "cache-owner" && check.id() != "other-boot") continue;
    const v1::Checkup& checkup = input.checkup_of(check.subject());
    Strings accounts{checkup.cache().user()};
    for (const v1::Checkup::Leftover& it : checkup.leftovers()) {
      if (it.kind() == v1::Checkup::Leftover::CRONTAB) accounts.push_back(it.name());
    }
    std::erase(accounts, "");
    for (const std::string& account : accounts) {
      const RE2 word(R"(\b)" + RE2::QuoteMeta(account) + R"(\b)", RE2::Latin1);
      for (std::string* text : {check.mutable_message(), check.mutable_evidence(), check.mutable_remedy()})
        RE2::GlobalReplace(text, word, "USER");
    }
  }
  return checks;
}

std::string node_text(const v1::NodeStatus& node, const v1::Checkup& checkup) {
  const v1::Inventory& inventory = node.inventory();
  const v1::Health& health = node.health();
  std::string text = fmt::format("{}: {}, sparkd {}\n", node.name(), state_of(node), node.version());
  if (!node.online()) return text;
  text +=
      fmt::format("  {}, kernel {} on {}, Docker {}\n", checkup.system(), checkup.kernel(), inventory.architecture(),
                  inventory.has_docker_fault() ? "not answering" : inventory.docker_version());
  text += fmt::format("  {} of {} available, floor {}, swap {}\n", memory_text(health.memory_available_bytes()),
                      memory_text(health.memory_total_bytes()), memory_text(health.guard().floor_bytes()),
                      memory_text(health.swap_total_bytes()));
  if (inventory.gpus() > 0) text += fmt::format("  {}, driver {}\n", inventory.gpu_model(), checkup.driver());
  for (const v1::GpuSample& gpu : health.nvml().gpus()) {
    text += fmt::format("  GPU {}: {:.0f} % busy, {:.0f} MHz, {:.0f} W, {:.0f} °C {}\n", gpu.index(),
                        gpu.utilization_ratio() * 100, gpu.clock_hertz() / 1e6, gpu.power_watts(), gpu.celsius(),
                        join(slowdowns(gpu), " "));
  }
  for (const v1::Checkup::PcieLink& link : checkup.pcie_links())
    text += fmt::format("  {}: PCIe x{} at {:g} GT/s\n", link.interface(), link.width(), link.gigatransfers());
  for (const std::string& line : checkup.kernel_lines()) text += fmt::format("  kernel: {}\n", line);
  if (health.xids().count() > 0) text += fmt::format("  kernel: {}\n", health.xids().last_line());
  return text;
}

std::string nodes_text(const DoctorInput& input) {
  std::string text;
  for (const v1::NodeStatus& node : input.status.nodes()) text += node_text(node, input.checkup_of(node.name()));
  return text;
}

std::string section(const char* title, const std::string& text) {
  const std::string safe = replace_all(scrubbed(printable(text)), "```", "'''");
  return safe.empty() ? ""
                      : fmt::format("\n## {}\n\n```text\n{}{}```\n", title, safe, safe.ends_with('\n') ? "" : "\n");
}

std::string deployment_text(const v1::WorkloadStatus& workload) {
  const v1::GroupStatus& group = workload.groups(0);
  std::string text = fmt::format("{}: {}, {} of {} on {}, {}, {}\n", workload.name(), name_of(workload.phase()),
                                 workload.engine(), workload.model(), count_of(group.ranks_size(), "node"),
                                 group.network(), count_of(workload.restarts(), "restart"));
  for (const v1::Finding& it : findings_of(group)) text += fmt::format("  {}: {}\n", it.subject(), it.value());
  if (!workload.reason().empty()) text += fmt::format("  {}\n", workload.reason());
  for (const std::string& line : workload.fault().output()) text += fmt::format("  | {}\n", line);
  return text;
}

}  // namespace

std::string checks_text(const std::vector<v1::Check>& checks) {
  size_t widest = 0;
  for (const v1::Check& check : checks) widest = std::max(widest, check.subject().size());
  Strings lines;
  for (const v1::Check& check : checks) {
    const auto add = [&](const std::string& level, const std::string& subject, const std::string& text) {
      lines.push_back(fmt::format("{:7}  {:{}}  {}", level, subject, widest + 1, text));
    };
    add(lower(v1::Check::Level_Name(check.level())), check.subject(), check.message());
    if (!check.evidence().empty()) add("", "", "  evidence: " + check.evidence());
    if (!check.remedy().empty()) add("", "", "  remedy: " + check.remedy());
  }
  return join(lines, "\n");
}

std::string report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                      const std::vector<v1::Event>& events, const Masker& mask) {
  std::string report = fmt::format("# Report of sparkd {}\n", input.status.version());
  const auto add = [&](const char* title, const std::string& text) { report += section(title, mask(text)); };
  add("Checks", checks_text(without_accounts(input, checks)));
  add("Nodes", nodes_text(input));
  if (!input.status.nodes().empty()) add("Fabric", draw_fabric(input.status));
  std::string text;
  for (const v1::WorkloadStatus& workload : input.status.workloads()) text += deployment_text(workload);
  add("Deployments", std::exchange(text, ""));
  for (const v1::Event& event : events) {
    text += fmt::format("{:>7} s ago  {}  {}: {}\n", (input.status.unix_ms() - event.unix_ms()) / 1000, event.type(),
                        subject_of(event), event.message());
  }
  add("Events", text);
  return report;
}

std::string selftest_report_of(const DoctorInput& input, const std::vector<v1::Check>& checks,
                               const std::vector<v1::SelftestStep>& steps, const std::string& head,
                               const Masker& mask) {
  Anonymizer anonymized;
  for (int index = 0; index < input.status.nodes_size(); ++index) {
    const v1::NodeStatus& node = input.status.nodes(index);
    const std::string& host = input.checkup_of(node.name()).host_name();
    for (const std::string& name : {node.name(), split(host, '.').front()})
      anonymized.add_name(name, fmt::format("node-{}", index + 1));
    anonymized.add_url(node.inventory().hub_endpoint());
  }
  anonymized.add_name(split(head, '.').front(), "the-head");
  anonymized.add_url(input.status.settings().hub_mirror());
  std::vector<v1::Check> of_machines = without_accounts(input, checks);
  std::erase_if(of_machines, [](const v1::Check& it) { return it.id() == "deployment" || it.id() == "nccl-sockets"; });

  std::string report = fmt::format("# Self-test of sparkd {}\n", input.status.version());
  const auto cleaned = [&](const std::string& text) { return anonymized(scrubbed(printable(mask(text)))); };
  // A table is cleaned cell by cell, so that its columns fit the stand-ins.
  const auto clean = [&](std::initializer_list<std::string*> cells) {
    for (std::string* cell : cells) *cell = cleaned(*cell);
  };
  SelftestSteps rows = steps;
  for (v1::SelftestStep& it : rows) clean({it.mutable_subject(), it.mutable_detail()});
  for (v1::Check& it : of_machines)
    clean({it.mutable_subject(), it.mutable_message(), it.mutable_evidence(), it.mutable_remedy()});
  report += section("Steps", steps_text(rows));
  report += section("Failures", cleaned(failures_text(steps)));
  report += section("Checks", checks_text(of_machines));
  report += section("Nodes", cleaned(nodes_text(input)));
  if (!input.status.nodes().empty()) report += section("Fabric", cleaned(draw_fabric(input.status)));
  return report;
}

}  // namespace sparkd::core
