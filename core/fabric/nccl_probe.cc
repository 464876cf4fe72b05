#include "core/fabric/nccl_probe.h"

#include <cmath>

#include <re2/re2.h>

#include "core/shell/scan.h"

namespace sparkd::core {
namespace {

// The exit statuses of agent/payload/nccl_probe.
constexpr int kCannotRun = 69;
constexpr int kFailed = 70;

bool concerns_nccl(const std::string& name) {
  return is_variable_name(name) &&
         (name.starts_with("NCCL_") || has(words_of("LD_PRELOAD LD_LIBRARY_PATH VLLM_NCCL_SO_PATH"), name));
}

std::string nccl_probe_command(const NcclProbeArgs& args, const NcclSettings& settings, int mebibytes, int seconds) {
  std::string text = "sparkd_status=0; ";
  for (const auto& [name, value] : settings.in_command) text += fmt::format("{}={} ", name, shell_quote(value));
  return text + fmt::format(R"("$SPARKD_DIR/nccl-probe" {} {} {} {} {} {} {} || sparkd_status=$?; )"
                            R"(case $sparkd_status in 0|{}|{}) ;; )"
                            R"(*) echo "NCCL probe: cannot-run: it has ended with status $sparkd_status";; esac)",
                            args.rank, args.ranks, shell_quote(args.address), args.port, shell_quote(args.tag),
                            mebibytes, seconds, kCannotRun, kFailed);
}

bool is_older(const std::string& version, const std::vector<int64_t>& than) {
  return !version.empty() && version_numbers(version) < than;
}

}  // namespace

NcclSettings::NcclSettings(const v1::Launch& launch) {
  for (const v1::Variable& variable : launch.env()) {
    if (concerns_nccl(variable.name())) all[variable.name()] = variable.value();
  }
  for (const Statement& statement : scan_shell(launch.command()).value_or(Script()).statements) {
    const std::string program = statement.empty() ? "" : statement.front().value;
    computed = computed || program.ends_with(".sh") || has(words_of(". source eval unset bash sh"), program);
    for (const Word& word : statement) {
      const std::string name = word.value.substr(0, word.value.find('='));
      if (name == word.value || !concerns_nccl(name)) continue;
      computed = computed || !word.literal;
      if (word.literal) all[name] = in_command[name] = word.value.substr(name.size() + 1);
    }
  }
}

bool NcclSettings::wants_sockets() const {
  return (all.contains("NCCL_IB_DISABLE") && to_integer(all.at("NCCL_IB_DISABLE")) > 0) ||
         (all.contains("NCCL_NET") && lower(all.at("NCCL_NET")) == "socket");
}

// If the NCCL probe may lack one of the engine's settings, its failure proves nothing.
std::string nccl_probe_prelude(const NcclProbeArgs& args, const NcclSettings& settings) {
  return nccl_probe_command(args, settings, 32, 60) +
         (settings.computed ? "" : fmt::format("; [ $sparkd_status != {} ]", kFailed));
}

std::string nccl_probe_job_command(const NcclProbeArgs& args, const NcclSettings& settings) {
  return nccl_probe_command(args, settings, 128, 120) + "; exit $sparkd_status";
}

std::optional<v1::NcclResult> parse_nccl_probe_line(std::string_view line) {
  static const RE2 form(
      R"(NCCL probe: (passed|failed|cannot-run)(?: version=([\d.]{1,20}))?(?: transport=([^\s:]{1,40}))?)"
      R"((?: latency_us=(\S+) bus_gb_s=(\S+)|: (.*)))");
  constexpr size_t kMaxLineLength = 600;
  if (!line.starts_with("NCCL probe: ")) return std::nullopt;
  v1::NcclResult result;
  std::string verdict;
  std::string latency;
  std::string bus;
  if (!RE2::FullMatch(printable(line.substr(0, kMaxLineLength)), form, &verdict, result.mutable_version(),
                      result.mutable_transport(), &latency, &bus, result.mutable_error()))
    return std::nullopt;
  const auto figure = [](const std::string& text, double unit) {
    const double value = to_number(text).value_or(0) * unit;
    return std::isfinite(value) && value > 0 ? value : 0;
  };
  result.set_verdict(verdict == "passed"   ? v1::NcclResult::PASSED
                     : verdict == "failed" ? v1::NcclResult::FAILED
                                           : v1::NcclResult::CANNOT_RUN);
  result.set_latency_seconds(figure(latency, 1e-6));
  result.set_bus_bytes_per_second(figure(bus, 1e9));
  return result;
}

bool is_slow(const v1::NcclResult& result, const v1::FabricUse& use) {
  return result.verdict() == v1::NcclResult::PASSED && use.rdma() &&
         (result.transport() == "Socket" || result.bus_bytes_per_second() < use.least_bus_bytes_per_second());
}

std::string describe(const v1::ProbeRecord& record) {
  const v1::NcclResult& result = record.result();
  const std::string library = result.version().empty() ? "" : " with NCCL " + result.version();
  if (result.verdict() != v1::NcclResult::PASSED) {
    return fmt::format("{}{}: {}", result.verdict() == v1::NcclResult::FAILED ? "has failed" : "cannot run", library,
                       result.error());
  }
  return fmt::format("{}{}{}: {:.2f} GB/s of bus bandwidth, {:.0f} µs", record.slow() ? "is slow" : "has passed",
                     library, result.transport().empty() ? "" : " over " + result.transport(),
                     result.bus_bytes_per_second() / 1e9, result.latency_seconds() * 1e6);
}

std::string remedy_for(const v1::ProbeRecord& record, const std::string& shape) {
  const v1::NcclResult& result = record.result();
  if (record.slow() && result.transport() == "Socket")
    return "remove the recipe's own NCCL_ variables, and check that the image has libibverbs";
  if (record.slow())
    return "run `sparkd fabric test`; a link that is slow after its cable was plugged in needs a reboot of both ends";
  if (result.verdict() != v1::NcclResult::FAILED) return "";
  if (contains(result.error(), "cannot reach rank 0")) return "let the nodes' firewalls pass all traffic between them";
  if (shape == "ring") return "use an image whose NCCL is patched for rings, or pass -e NCCL_IB_DISABLE=1 for TCP";
  if (shape == "mesh" && is_older(result.version(), {2, 30, 7}))
    return "a mesh needs NCCL 2.30.7 or later: use a newer image, or pass -e NCCL_IB_DISABLE=1 for TCP";
  if (contains(result.error(), "any NET plugin"))
    return "check that the image has libibverbs and its mlx5 provider, or pass -e NCCL_IB_DISABLE=1 for TCP";
  return "run `sparkd doctor` and `sparkd fabric test`";
}

}  // namespace sparkd::core
