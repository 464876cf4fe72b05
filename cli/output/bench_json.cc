#include "cli/output/bench_json.h"

#include "cli/output/json_parts.h"
#include "cli/output/optimization_json.h"
#include "core/experiments/experiment.h"
#include "core/experiments/observer.h"
#include "core/experiments/orders.h"
#include "core/experiments/speed_limit.h"

namespace sparkd::cli {
namespace {

Json number_or_null(std::optional<double> number) {
  return or_null(number.has_value(), number.value_or(0));
}

Json status_json(const v1::ExperimentStatus& it) {
  return {{"name", it.name()},
          {"kind", it.kind()},
          {"phase", core::name_of(it.phase())},
          {"subject", it.subject()},
          {"activity", it.activity()},
          {"done", it.done()},
          {"total", it.total()},
          {"failed_points", it.failed_points()},
          {"seconds_left", or_null(it.has_seconds_left(), it.seconds_left())},
          {"created_unix_ms", it.created_unix_ms()},
          {"ended_unix_ms", or_null(it.ended_unix_ms() > 0, it.ended_unix_ms())},
          {"failure", or_null(it.has_fault(), fault_json(it.fault()))}};
}

Json observed_json(const v1::Observed& it) {
  return {{"start_seconds", or_null(it.has_start_seconds(), it.start_seconds())},
          {"peak_memory_bytes", or_null(it.has_peak_memory_bytes(), it.peak_memory_bytes())},
          {"least_available_bytes", or_null(it.has_least_available_bytes(), it.least_available_bytes())},
          {"least_headroom_bytes", or_null(it.has_least_headroom_bytes(), it.least_headroom_bytes())},
          {"energy_joules", or_null(it.has_energy_joules(), it.energy_joules())},
          {"generated_tokens", or_null(it.has_generated_tokens(), it.generated_tokens())},
          {"joules_per_token", number_or_null(core::joules_per_token(it))},
          {"acceptance_ratio", or_null(it.has_acceptance_ratio(), it.acceptance_ratio())},
          {"throttled_ratio", or_null(it.has_throttled_ratio(), it.throttled_ratio())},
          {"throttle_reasons", list_of(it.throttle_reasons())},
          {"guard_warnings", it.guard_warnings()},
          {"guard_kills", it.guard_kills()},
          {"other_requests", it.other_requests()}};
}

Json row_json(const v1::Row& row) {
  Json figures = Json::object();
  for (const v1::Figure& it : row.figures())
    figures[it.name()] = {{"mean", it.mean()},
                          {"deviation", it.deviation()},
                          {"samples", list_of(it.samples())},
                          {"doubt", text_or_null(it.doubt())}};
  return {
      {"test", row.test()}, {"concurrency", or_null(row.concurrency() > 0, row.concurrency())}, {"figures", figures}};
}

Json point_json(const v1::Point& it) {
  return {{"tool", core::name_of(it.order().tool())},
          {"tool_version", text_or_null(it.tool_version())},
          {"args", list_of(it.order().args())},
          {"files", list_of(it.order().files(), blob_json)},
          {"runs", it.order().runs()},
          {"concurrency", or_null(it.order().concurrency() > 0, it.order().concurrency())},
          {"state", core::lower(v1::Point::State_Name(it.state()))},
          {"began_unix_ms", or_null(it.began_unix_ms() > 0, it.began_unix_ms())},
          {"ended_unix_ms", or_null(it.ended_unix_ms() > 0, it.ended_unix_ms())},
          {"rows", list_of(it.rows(), row_json)},
          {"observed", observed_json(it.observed())},
          {"notes", list_of(it.notes())},
          {"failure", or_null(it.has_fault(), fault_json(it.fault()))}};
}

Json setup_json(const v1::Setup& it) {
  if (!it.has_launch()) return {};
  const v1::Launch& launch = it.launch();
  Json env = Json::object();
  for (const v1::Variable& variable : launch.env()) env[variable.name()] = variable.value();
  const auto node_json = [](const v1::Setup::Node& node) {
    return Json{{"name", node.name()},
                {"gpu", text_or_null(node.gpu())},
                {"driver", text_or_null(node.driver())},
                {"clock_cap_mhz", or_null(node.clock_cap_mhz() > 0, node.clock_cap_mhz())}};
  };
  const auto choice_json = [](const v1::Finding& choice) {
    return Json{{"subject", choice.subject()}, {"value", choice.value()}, {"fallback", choice.fallback()}};
  };
  return {{"deployment", it.deployment()},
          {"revision", it.revision()},
          {"recipe", launch.recipe_name()},
          {"engine", launch.engine()},
          {"model", launch.model()},
          {"model_commit", text_or_null(it.model_commit())},
          {"image", text_or_null(launch.sandbox().image())},
          {"image_id", text_or_null(it.image().id())},
          {"image_digest", text_or_null(it.image().digest())},
          {"command", launch.command()},
          {"env", env},
          {"mods", list_of(launch.mods(), blob_json)},
          {"tuned", list_of(launch.tuned(), blob_json)},
          {"nodes", list_of(it.nodes(), node_json)},
          {"network", it.network()},
          {"choices", list_of(it.findings(), choice_json)},
          {"sparkd_version", it.version()}};
}

Json speed_limit_json(const v1::Variant& variant) {
  const std::optional<core::SpeedLimit> limit = core::speed_limit(variant);
  if (!limit) return {};
  const std::optional<core::StreamSpeed> speed = core::stream_speed(variant);
  const double measured = speed ? speed->tokens_per_second : 0;
  return {{"tokens_per_second", limit->tokens_per_second()},
          {"bandwidth_bytes_per_second", limit->bytes_per_second},
          {"bandwidth_is_measured", limit->is_measured},
          {"active_weight_bytes", limit->active_bytes},
          {"ranks", limit->ranks},
          {"measured_tokens_per_second", or_null(speed.has_value(), measured)},
          {"ratio", or_null(speed.has_value(), measured / limit->tokens_per_second())},
          {"likely_causes", speed ? core::likely_causes(variant, *speed->point) : core::Strings()}};
}

Json variant_json(const v1::Variant& it) {
  return {{"label", it.label()},
          {"url", text_or_null(it.url())},
          {"setup", setup_json(it.setup())},
          {"observed", observed_json(core::observed_over(it))},
          {"speed_limit", speed_limit_json(it)},
          {"notes", list_of(it.notes())},
          {"points", list_of(it.points(), point_json)}};
}

Json tuning_json(const v1::Tuning& it) {
  const auto worker_json = [](const v1::Tuning::Worker& worker) {
    return Json{{"name", worker.name()}, {"timings", worker.timings()}, {"seconds", worker.seconds()}};
  };
  return {{"file", text_or_null(it.file_name())},
          {"sha256", text_or_null(it.digest())},
          {"triton_version", text_or_null(it.triton_version())},
          {"batch_sizes", list_of(it.batch_sizes())},
          {"configs", it.config_count()},
          {"skipped_configs", or_null(!it.digest().empty(), it.skipped_configs())},
          {"nodes", list_of(it.workers(), worker_json)},
          {"notes", list_of(it.notes())}};
}

Json figures_json(const std::vector<core::Comparison>& comparisons, size_t variant_index) {
  Json figures = Json::array();
  for (const core::Comparison& comparison : comparisons) {
    if (!comparison.differences[variant_index]) continue;
    const core::Difference& it = *comparison.differences[variant_index];
    figures.push_back({{"test", comparison.test},
                       {"concurrency", or_null(comparison.concurrency > 0, comparison.concurrency)},
                       {"figure", comparison.figure},
                       {"base_mean", it.base.mean},
                       {"base_deviation", it.base.deviation},
                       {"base_runs", it.base.count},
                       {"mean", it.other.mean},
                       {"deviation", it.other.deviation},
                       {"runs", it.other.count},
                       {"ratio", number_or_null(it.ratio)},
                       {"margin", number_or_null(it.margin)},
                       {"verdict", core::describe(it.verdict)},
                       {"doubt", text_or_null(comparison.doubt)}});
  }
  return figures;
}

// A spreadsheet would run text that starts like a formula.
std::string csv_field(const Json& value) {
  if (value.is_null()) return "";
  if (!value.is_string())
    return value.is_array() ? csv_field(core::join(value.get<core::Strings>(), " ")) : value.dump();
  std::string text = core::printable(value.get<std::string>());
  if (!text.empty() && core::contains("=+-@\t\n", text.substr(0, 1))) text.insert(0, "'");
  return text.find_first_of(",\"\n") == std::string::npos ? text : "\"" + core::replace_all(text, "\"", "\"\"") + "\"";
}

// All records must have the same keys.
std::string csv(const std::vector<Json>& records) {
  std::string text;
  for (const Json& record : records) {
    core::Strings keys;
    core::Strings fields;
    for (const auto& [key, value] : record.items()) {
      keys.push_back(key);
      fields.push_back(csv_field(value));
    }
    text += (text.empty() ? core::join(keys, ",") + "\r\n" : "") + core::join(fields, ",") + "\r\n";
  }
  return text;
}

}  // namespace

void print_json(const v1::Experiment& experiment, const v1::ExperimentStatus& status) {
  Json json = status_json(status);
  json["variants"] = list_of(experiment.variants(), variant_json);
  json["tuning"] = or_null(experiment.has_tuning(), tuning_json(experiment.tuning()));
  json["optimization"] = experiment.has_optimization() ? optimization_json(experiment) : Json();
  write(json);
}

void print_json(const v1::Experiments& experiments) {
  write({{"experiments", list_of(experiments.experiments(), status_json)}});
}

void print_json_comparison(const std::vector<core::ComparedVariant>& variants) {
  const std::vector<core::Comparison> comparisons = core::compare_variants(variants);
  Json others = Json::array();
  for (size_t index = 1; index < variants.size(); ++index) {
    others.push_back(
        {{"variant", variants[index].reference},
         {"label", variants[index].variant.label()},
         {"summary", core::summarize_comparisons(comparisons, index)},
         {"differences", list_of(core::describe_differences(variants[0].variant, variants[index].variant))},
         {"figures", figures_json(comparisons, index)}});
  }
  write({{"base", variants[0].reference}, {"base_label", variants[0].variant.label()}, {"comparisons", others}});
}

std::string results_csv(const std::vector<core::ComparedVariant>& variants) {
  std::vector<Json> records;
  for (const core::ComparedVariant& compared : variants) {
    for (const v1::Point& point : compared.variant.points()) {
      const auto add = [&](const std::string& test, const v1::Figure& figure) {
        const bool known = !figure.name().empty();
        Json& record = records.emplace_back(
            Json{{"variant", compared.reference},
                 {"label", compared.variant.label()},
                 {"tool", core::name_of(point.order().tool())},
                 {"state", core::lower(v1::Point::State_Name(point.state()))},
                 {"test", test},
                 {"concurrency", or_null(point.order().concurrency() > 0, point.order().concurrency())},
                 {"figure", figure.name()},
                 {"mean", or_null(known, figure.mean())},
                 {"deviation", or_null(known, figure.deviation())},
                 {"samples", figure.samples_size()},
                 {"doubt", figure.doubt()}});
        record.update(observed_json(point.observed()));
      };
      if (point.rows().empty()) add(core::describe(point.order()), {});
      for (const v1::Row& row : point.rows()) {
        for (const v1::Figure& figure : row.figures()) add(row.test(), figure);
      }
    }
  }
  return csv(records);
}

std::string comparison_csv(const std::vector<core::ComparedVariant>& variants) {
  const std::vector<core::Comparison> comparisons = core::compare_variants(variants);
  std::vector<Json> records;
  for (size_t index = 1; index < variants.size(); ++index) {
    for (const Json& figure : figures_json(comparisons, index))
      records
          .emplace_back(Json{{"base", variants[0].reference},
                             {"variant", variants[index].reference},
                             {"label", variants[index].variant.label()}})
          .update(figure);
  }
  return csv(records);
}

}  // namespace sparkd::cli
