#include "daemon/web/routes.h"

#include "core/model/events.h"
#include "core/report/json.h"
#include "daemon/metrics/metrics.h"
#include "daemon/web/access.h"
#include "platform/clock.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using platform::WebResponse;

constexpr std::string_view kHtml =
#include "page.html.inc"
    ;
constexpr std::string_view kStyle =
#include "page.css.inc"
    ;
constexpr std::string_view kScript =
#include "page.js.inc"
    ;

// The page holds no data. Its policy lets nothing run or load but its own style and script.
WebResponse status_page() {
  const std::string nonce = platform::random_hex(16);
  const std::string inlined =
      fmt::format("<style nonce=\"{0}\">\n{1}</style>\n<script nonce=\"{0}\" type=\"module\">\n{2}</script>", nonce,
                  kStyle, kScript);
  const std::string policy = fmt::format(
      "default-src 'none'; style-src 'nonce-{0}'; script-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
      "base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
      nonce);
  return {"text/html; charset=utf-8",
          core::replace_all(kHtml, "<!-- page.css and page.js -->", inlined),
          200,
          {{"Content-Security-Policy", policy}}};
}

WebResponse page_data(Controller& controller) {
  constexpr uint32_t kEventsShown = 30;
  const auto events = Store::open_read_only(controller.folder).and_then([](const Store& store) {
    return store.events("", 0, kEventsShown);
  });
  core::Json data = core::status_json(controller.control().status());
  data["events"] = core::list_of(
      events ? *events
             : std::vector{core::event_of(core::EventType::kDatabase, one_line(events.error()), v1::Event::ERROR)},
      core::event_json);
  data["history"] = core::Json::object();
  for (const auto& [name, points] : controller.engines().call(&core::EngineMetrics::history)) {
    data["history"][name] = core::list_of(points, [](const core::TrafficPoint& point) {
      const core::Json traffic = core::traffic_json(point.traffic);
      return core::Json{point.unix_ms, traffic["generation_tokens_per_second"], traffic["prompt_tokens_per_second"]};
    });
  }
  return {"application/json", core::dump(data, -1)};
}

WebResponse metrics(Controller& controller) {
  const core::EngineMetrics::Readings engines = controller.control().read([&](const core::Cluster& cluster) {
    return controller.engines()->readings(cluster, platform::monotonic_time());
  });
  const GatewayReading gateway{controller.gateway().call(&GatewaySync::status),
                               controller.route_table().request_stats()};
  return {kMetricsContentType, metrics_text(controller.control().status(), engines, gateway,
                                            controller.experiments().call(&ExperimentRegistry::statuses))};
}

}  // namespace

WebResponse answer_web(Controller& controller, const std::string& token, const platform::WebRequest& request) {
  if (!may_read(request, token)) {
    // The page asks for the token, or takes it from its address.
    WebResponse refusal =
        request.path == "/"
            ? status_page()
            : WebResponse{"text/plain",
                          "Send `Authorization: Bearer TOKEN`. On the head, `sparkd page --json` shows the token.\n"};
    refusal.status = 401;
    refusal.headers["WWW-Authenticate"] = "Bearer";
    return refusal;
  }
  if (request.path == "/") return status_page();
  if (request.path == "/status.json") return page_data(controller);
  if (request.path == "/metrics") return metrics(controller);
  return {"text/plain", "There are /, /status.json and /metrics.\n", 404};
}

}  // namespace sparkd::daemon
