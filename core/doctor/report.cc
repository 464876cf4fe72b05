#include "core/doctor/report.h"

#include <re2/re2.h>

#include "core/fabric/drawing.h"
#include "core/model/phase.h"
#include "core/report/summary.h"
#include "core/text/ipv4.h"
#include "core/text/sizes.h"

namespace sparkd::core {
namespace {

bool is_private(const std::string& ip) {
  const auto within = [&](const char* network, unsigned prefix) { return same_subnet(ip, network, prefix); };
  return !parse_ipv4(ip) || within("10.0.0.0", 8) || within("172.16.0.0", 12) || within("192.168.0.0", 16) ||
         within("169.254.0.0", 16) || within("198.18.0.0", 15) || within("127.0.0.0", 8) || within("0.0.0.0", 8);
}

std::string without_public_addresses(const std::string& text) {
  static const RE2 dotted(R"(\d+(?:\.\d+)+)");
  std::string kept;
  size_t at = 0;
  for (re2::StringPiece found; dotted.Match(text, at, text.size(), RE2::UNANCHORED, &found, 1);) {
    const auto begin = static_cast<size_t>(found.data() - text.data());
    kept += text.substr(at, begin - at) + (is_private(std::string(found)) ? std::string(found) : "x.x.x.x");
    at = begin + found.size();
  }
  return kept + text.substr(at);
}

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

std::string scrubbed(std::string text) {
  static const RE2 token(R"(\b(hf_|sk-|gh[pousr]_|github_pat_|nvapi-|xox[a-z]-|sparkd1-|eyJ)[\w.=-]{12,})");
  static const RE2 named(
      R"((?i)((?:\bbearer|(?:token|secret|passw(?:or)?d|api[_-]?key)["']?[=:]|--[\w-]*(?:token|key))[ =]*\[?["']?)[^\s"',\]]+)");
  static const RE2 in_url(R"((://)[^/@\s]+@)");
  static const RE2 query(R"((://[^\s?]+\?)\S+)");
  static const RE2 home(R"((/home/)[^/\s]+)");
  static const RE2 hardware(R"(\b[[:xdigit:]]{2}(:[[:xdigit:]]{2}){5}\b)");
  RE2::GlobalReplace(&text, token, kMask);
  RE2::GlobalReplace(&text, named, "\\1***");
  RE2::GlobalReplace(&text, in_url, "\\1***@");
  RE2::GlobalReplace(&text, query, "\\1***");
  RE2::GlobalReplace(&text, home, "\\1USER");
  RE2::GlobalReplace(&text, hardware, "xx:xx:xx:xx:xx:xx");
  return without_public_addresses(text);
}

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
  const auto add = [&](const char* title, const std::string& text) {
    const std::string safe = replace_all(scrubbed(printable(mask(text))), "```", "'''");
    if (safe.empty()) return;
    report += fmt::format("\n## {}\n\n```text\n{}{}```\n", title, safe, safe.ends_with('\n') ? "" : "\n");
  };
  add("Checks", checks_text(without_accounts(input, checks)));
  std::string text;
  for (const v1::NodeStatus& node : input.status.nodes()) text += node_text(node, input.checkup_of(node.name()));
  add("Nodes", std::exchange(text, ""));
  if (!input.status.nodes().empty()) add("Fabric", draw_fabric(input.status));
  for (const v1::WorkloadStatus& workload : input.status.workloads()) text += deployment_text(workload);
  add("Deployments", std::exchange(text, ""));
  for (const v1::Event& event : events) {
    text += fmt::format("{:>7} s ago  {}  {}: {}\n", (input.status.unix_ms() - event.unix_ms()) / 1000, event.type(),
                        subject_of(event), event.message());
  }
  add("Events", text);
  return report;
}

}  // namespace sparkd::core
