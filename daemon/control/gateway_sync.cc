#include "daemon/control/gateway_sync.h"

#include "core/reconcile/serving.h"
#include "platform/clock.h"

namespace sparkd::daemon {

using namespace std::chrono_literals;
using platform::monotonic_time;

GatewaySync::GatewaySync(State& state, std::function<void()> call_soon)
    : route_table([this, call_soon = std::move(call_soon)] {
        if (!is_called_.exchange(true)) call_soon();
      }),
      request_log(route_table, state.store()),
      state_(state) {}

void GatewaySync::note_usage() {
  core::Usage usage = route_table.usage();
  usage.busy = busy_;
  for (const auto& [name, when] : last_worked_) usage.deployments[name].since_last_work = monotonic_time() - when;
  state_.note_usage(std::move(usage));
}

void GatewaySync::publish() {
  Result<core::Environment> secrets;
  if (std::ranges::any_of(config.aliases, [](const auto& it) { return !it.second.api_key_secret().empty(); }))
    secrets = state_.secrets();
  route_table.set_routes(core::routes_of(state_.cluster(), config, secrets, state_.loop().holds()));
  note_usage();
}

void GatewaySync::observe(const std::map<std::string, v1::Traffic>& traffic) {
  // sparkd's own requests stay under these rates, in tokens a second.
  constexpr double kGenerated = 2;
  constexpr double kOfPrompts = 50;
  is_called_ = false;
  busy_.clear();
  std::map<std::string, uint32_t> running;
  for (const auto& [name, it] : traffic) {
    const std::string& deployment = core::deployment_of(state_.cluster().workloads.at(name));
    if (it.has_requests_running() && it.requests_running() >= 0)
      running[name] = static_cast<uint32_t>(std::min<double>(it.requests_running(), UINT32_MAX));
    if (it.requests_running() + it.requests_waiting() > 0) busy_.insert(name);
    if (it.generation_tokens_per_second() >= kGenerated || it.prompt_tokens_per_second() >= kOfPrompts)
      last_worked_[deployment] = monotonic_time();
  }
  route_table.set_running(running);
  std::erase_if(last_worked_, [&](const auto& it) { return !state_.cluster().workloads.contains(it.first); });
  note_usage();
  explain_cut_offs();
}

void GatewaySync::explain_cut_offs() {
  std::map<std::string, uint64_t> counts;
  for (const auto& [labels, stats] : route_table.request_stats()) counts[labels.first] += stats.ran_out_while_reasoning;
  std::erase_if(explained_, [](const auto& it) { return monotonic_time() - it.second >= 1h; });
  const auto routes = route_table.routes();
  for (const auto& [model, count] : counts) {
    if (count <= cut_offs_[model] || !routes->models.contains(model) ||
        !explained_.emplace(model, monotonic_time()).second)
      continue;
    const std::string message = fmt::format(
        "a reply of {} spent all its tokens on reasoning, so its client got no answer. The server is sound: raise "
        "max_tokens, or turn thinking off, as an alias does with `--forced chat_template_kwargs.enable_thinking=false`",
        model);
    v1::Event event = core::event_of(core::EventType::kReasoningCutOff, message, v1::Event::WARNING);
    if (const std::string& route = routes->models.at(model).route; state_.cluster().workloads.contains(route))
      event.set_workload(route);
    state_.record(event);
  }
  cut_offs_ = std::move(counts);
}

v1::GatewayStatus GatewaySync::status() const {
  v1::GatewayStatus status = listener;
  const auto routes = route_table.routes();
  const core::Usage usage = route_table.usage();
  for (const auto& [name, named] : routes->models) {
    const core::Route& route = routes->routes.at(named.route);
    v1::GatewayStatus::Model& model = *status.add_models();
    model.set_name(name);
    model.set_kind(named.kind);
    if (state_.cluster().workloads.contains(named.route)) model.set_deployment(named.route);
    model.set_state(core::name_of(named.state(route)));
    model.set_reason(route.reason);
    model.set_in_flight(usage.of(named.route).in_flight);
    model.set_waiting(usage.of(named.route).waiting);
    model.set_context_tokens(named.card.context_tokens);
    model.mutable_capabilities()->Assign(named.card.capabilities.begin(), named.card.capabilities.end());
    model.set_wants_key(named.card.wants_key);
  }
  for (const auto& [name, alias] : config.aliases) *status.add_aliases() = alias;
  const core::RequestStatsMap request_stats = route_table.request_stats();
  for (const auto& [name, stored] : config.keys) {
    v1::ApiKey& key = *status.add_keys() = stored;
    key.clear_hash();
    for (const auto& [labels, stats] : request_stats) {
      for (const auto& [code, count] : stats.requests)
        key.set_requests(key.requests() + (labels.second == name ? count : 0));
    }
  }
  status.set_connections(static_cast<uint32_t>(route_table.connections()));
  return status;
}

}  // namespace sparkd::daemon
