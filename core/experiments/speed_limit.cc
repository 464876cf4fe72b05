#include "core/experiments/speed_limit.h"

#include "core/admission/demand.h"
#include "core/engine/registry.h"
#include "core/experiments/results.h"

namespace sparkd::core {
namespace {

constexpr double kSparkBytesPerSecond = 273e9;

struct EngineCommand {
  const Engine& engine;
  Command command;

  bool has(const char* key) const { return command.has(engine.flag_for(key)); }
  std::string value(const char* key) const { return lower(command.value(engine.flag_for(key)).value_or(Word()).value); }
};

Result<EngineCommand> command_of(const v1::Launch& launch) {
  const Engine& engine = *TRY(find_engine(launch.engine()));
  Command command = TRY(engine.parse(launch.command()));
  return EngineCommand{engine, std::move(command)};
}

double rate_in(const v1::Row& row) {
  if (const v1::Figure* between = find_figure(row, "median_tpot_ms"))
    return between->mean() > 0 && between->doubt().empty() ? 1000 / between->mean() : 0;
  const v1::Figure* rate = find_figure(row, "tokens_per_second");
  return row.generates() && rate != nullptr && rate->doubt().empty() ? rate->mean() : 0;
}

Strings clock_causes(const v1::Setup& setup, const v1::Observed& seen) {
  constexpr uint32_t kLowCapMhz = 1500;
  Strings causes;
  if (seen.has_stuck_clock_hertz())
    causes.push_back(fmt::format("a GPU's clock stays at {:.0f} MHz under load; `sparkd doctor` has the remedy",
                                 seen.stuck_clock_hertz() / 1e6));
  if (seen.throttled_ratio() > 0.1)
    causes.push_back(fmt::format("a GPU's clock was held down {:.0f}% of the time ({}); check its cooling and power",
                                 seen.throttled_ratio() * 100,
                                 join({seen.throttle_reasons().begin(), seen.throttle_reasons().end()}, ", ")));
  for (const v1::Setup::Node& node : setup.nodes()) {
    if (node.clock_cap_mhz() > 0 && node.clock_cap_mhz() < kLowCapMhz)
      causes.push_back(fmt::format("the clock of {} is capped at {} MHz; see `sparkd node clock`", node.name(),
                                   node.clock_cap_mhz()));
  }
  return causes;
}

}  // namespace

std::optional<SpeedLimit> speed_limit(const v1::Variant& variant) {
  const v1::Setup& setup = variant.setup();
  const v1::WeightFacts& weights = variant.weights();
  const Result<EngineCommand> served = command_of(setup.launch());
  if (!served || weights.active_bytes() == 0 || setup.nodes().empty()) return std::nullopt;
  const auto is_on_spark = [](const v1::Setup::Node& it) { return contains(it.gpu(), "GB10"); };
  SpeedLimit limit{.bytes_per_second = weights.host_bytes_per_second(),
                   .is_measured = true,
                   .active_bytes = weights.active_bytes(),
                   .ranks = std::max(1U, demand_of(served->engine, setup.launch(), served->command).tensor_parallel())};
  if (std::ranges::all_of(setup.nodes(), is_on_spark)) {
    limit.bytes_per_second = kSparkBytesPerSecond;
    limit.is_measured = false;
  }
  // Weights that are not quantized count as 16 bits each, unless the engine is told to convert them.
  if (weights.quantization().empty() && served->has("quantization")) {
    limit.active_bytes /= contains(served->value("quantization"), "8") ? 2 : 4;
  } else if (weights.quantization().empty() && has(Strings{"float", "float32"}, served->value("dtype"))) {
    limit.active_bytes *= 2;
  }
  return limit.bytes_per_second > 0 && limit.active_bytes > 0 ? std::optional(limit) : std::nullopt;
}

std::optional<StreamSpeed> stream_speed(const v1::Variant& variant) {
  StreamSpeed best;
  for (const v1::Point& point : variant.points()) {
    for (const v1::Row& row : point.rows()) {
      if (row.concurrency() == 1 && rate_in(row) > best.tokens_per_second) best = {rate_in(row), &point};
    }
  }
  return best.point != nullptr ? std::optional(best) : std::nullopt;
}

Strings likely_causes(const v1::Variant& variant, const v1::Point& point) {
  const v1::Setup& setup = variant.setup();
  const v1::Observed& seen = point.observed();
  Strings causes = clock_causes(setup, seen);
  if (setup.nccl_on_sockets())
    causes.emplace_back("NCCL uses sockets, although the nodes have RDMA; `sparkd doctor` says why");
  if (seen.peak_waiting_requests() > 0 || seen.other_requests())
    causes.emplace_back("other requests were running or queueing meanwhile; measure while the engine is idle");
  for (const v1::Finding& finding : setup.findings()) {
    if (finding.fallback())
      causes.push_back(
          fmt::format("the engine has fallen back ({}: {}); {}", finding.subject(), finding.value(),
                      finding.subject() == kTunedFileSubject ? "see `sparkd tune`" : "try another image or back end"));
  }
  const Result<EngineCommand> served = command_of(setup.launch());
  if (served && !setup.nodes(0).gpu().empty() && (served->has("enforce_eager") || served->has("disable_cuda_graph")))
    causes.emplace_back("the command turns CUDA graphs off");
  if (seen.has_acceptance_ratio() && seen.acceptance_ratio() < 0.4)
    causes.push_back(
        fmt::format("only {:.0f}% of the drafted tokens were accepted; draft fewer", seen.acceptance_ratio() * 100));
  return causes;
}

}  // namespace sparkd::core
