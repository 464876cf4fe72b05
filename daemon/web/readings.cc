#include "daemon/web/readings.h"

#include "core/fabric/drawing.h"
#include "core/model/events.h"
#include "core/report/fabric.h"
#include "core/text/url.h"
#include "daemon/metrics/metrics.h"
#include "platform/clock.h"

namespace sparkd::daemon {
namespace {

std::string parameter_in(const std::string& query, const std::string& name) {
  for (const std::string& pair : core::split(query, '&')) {
    if (pair.starts_with(name + "=")) return core::url_unescape(pair.substr(name.size() + 1));
  }
  return "";
}

core::Json rates_since(const core::EngineMetrics& engines, int64_t unix_ms) {
  core::Json rates = core::Json::object();
  for (const auto& [name, points] : engines.history()) {
    core::Json& list = rates[name] = core::Json::array();
    for (const auto& [time, traffic] : points) {
      if (time <= unix_ms) continue;
      list.push_back({time,
                      core::or_null(traffic.has_generation_tokens_per_second(), traffic.generation_tokens_per_second()),
                      core::or_null(traffic.has_prompt_tokens_per_second(), traffic.prompt_tokens_per_second())});
    }
  }
  return rates;
}

}  // namespace

core::Json read_status(Controller& controller, const std::string& query) {
  constexpr uint32_t kEventsShown = 30;
  const auto events = Store::open_read_only(controller.folder).and_then([](const Store& store) {
    return store.events("", 0, kEventsShown);
  });
  core::Json data = core::status_json(controller.control().status());
  data["events"] = core::list_of(
      events ? *events
             : std::vector{core::event_of(core::EventType::kDatabase, one_line(events.error()), v1::Event::ERROR)},
      core::event_json);
  data["history"] = controller.engines().call(rates_since, core::to_integer(parameter_in(query, "since")).value_or(0));
  return data;
}

core::Json read_fabric(Controller& controller) {
  const v1::ClusterStatus status = controller.control().status();
  return core::cabling_json(core::hosts_in_rank_order(status));
}

Result<core::Json> read_history(const Controller& controller, const std::string& query) {
  constexpr int64_t kMaxPoints = 360;
  const std::string asked = parameter_in(query, "hours");
  const int64_t hours = asked.empty() ? 24 : core::to_integer(asked).value_or(0);
  if (hours < 1 || hours > core::kHistoryKept.count())
    return bad_input("this is no number of hours", fmt::format("give 1 to {}", core::kHistoryKept.count()), "hours");
  std::string subject = core::kClusterSubject;
  for (const char* kind : {"node", "deployment"}) {
    if (const std::string name = parameter_in(query, kind); !name.empty()) subject = core::subject_of(kind, name);
  }
  const int64_t step_ms = core::kSampleStepMs * (((hours * 60) + kMaxPoints - 1) / kMaxPoints);
  const std::vector<core::HistorySample> samples =
      TRY(TRY(Store::open_read_only(controller.folder))
              .samples(subject, platform::unix_ms() - (hours * 60 * core::kSampleStepMs), step_ms));
  return core::Json{{"step_seconds", step_ms / 1000},
                    {"samples", core::list_of(samples, [](const core::HistorySample& sample) {
                       core::Json json{{"unix_ms", sample.unix_ms}};
                       for (size_t at = 0; at < sample.figures.size(); ++at) {
                         if (const auto& value = sample.figures.at(at)) json[core::kFigureNames.at(at)] = *value;
                       }
                       return json;
                     })}};
}

std::string read_metrics(Controller& controller, size_t console_sessions) {
  const core::EngineMetrics::Readings engines = controller.control().read([&](const core::Cluster& cluster) {
    return controller.engines()->readings(cluster, platform::monotonic_time());
  });
  const GatewayReading gateway{controller.gateway().call(&GatewaySync::status),
                               controller.route_table().request_stats()};
  return metrics_text(controller.control().status(), engines, gateway,
                      controller.experiments().call(&ExperimentRegistry::statuses), console_sessions);
}

}  // namespace sparkd::daemon
