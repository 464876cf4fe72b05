#include "core/gateway/routing.h"

#include "core/guard/rule.h"
#include "core/model/fault.h"
#include "core/reconcile/serving.h"
#include "core/shell/command.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

using State = Route::State;

// Until an agent has reported the engine's list of models, the names come from the engine's command.
Strings model_names(const v1::Group& group) {
  Strings names(group.outcome().model_names().begin(), group.outcome().model_names().end());
  if (!names.empty() || group.attempt().plan().ranks().empty()) return names;
  const v1::Release& release = group.attempt().plan().ranks(0).release();
  for (const Statement& statement : scan_shell(release.command()).value_or(Script()).statements) {
    for (const Word& word : flag_values(release.command(), statement, {"--alias", "--serve[d-model-name]"})) {
      if (word.literal) names.push_back(word.value);
    }
  }
  if (names.empty() && !release.probe().model().empty()) names.push_back(release.probe().model());
  return names;
}

// Until the engine has said how long its context is, that comes from its command too.
ModelCard card_of(const v1::Group& group) {
  const v1::ModelCard& card = group.outcome().card();
  const v1::Plan& plan = group.attempt().plan();
  return {card.context_tokens() > 0 ? card.context_tokens() : plan.demand().context_tokens(),
          {card.capabilities().begin(), card.capabilities().end()},
          !plan.ranks().empty() && !plan.ranks(0).release().probe().bearer_token().empty()};
}

// Memory that stands still is no reason to hold requests back, however little there is.
bool falls_near_floor(const NodeView& view, const v1::Supervision& own) {
  const v1::Health& health = view.report.health();
  const uint64_t floor = floor_on(health.guard(), own);
  return view.online && health.has_memory_available_bytes() && floor > 0 &&
         health.memory_available_bytes() < floor + GuardRule::kWarningMargin &&
         health.memory_available_bytes() + (32 * kMiB) <= std::ranges::max(view.memory_peaks);
}

// The best state among a route's replicas and groups decides.
void offer(Route& route, State state, std::string reason) {
  if (state >= route.state && !route.reason.empty()) return;
  route.state = std::min(route.state, state);
  route.reason = route.state == State::kReady ? "" : std::move(reason);
}

void add_backends(const Cluster& cluster, const std::string& name, const v1::Group& group, Route& route) {
  const v1::Plan& plan = group.attempt().plan();
  Backend backend{.attempt = group.attempt().id(),
                  .models = model_names(group),
                  .replica = name,
                  .context_tokens = group.outcome().card().context_tokens()};
  for (const std::string& node : group.nodes()) {
    if (falls_near_floor(cluster.node(node), plan.supervision()))
      backend.low_memory_node = cluster.node(node).node.name();
    backend.node_offline = backend.node_offline || !cluster.node(node).online;
  }
  for (int rank = 0, served = 0; rank < plan.ranks_size() && served <= plan.other_endpoints_size(); ++rank) {
    if (!plan.ranks(rank).release().has_probe()) continue;
    const Result<Url> url = parse_base_url(served == 0 ? plan.endpoint() : plan.other_endpoints(served - 1));
    ++served;
    const NodeView& view = cluster.node(group.nodes(rank));
    const v1::RankReport* report = cluster.report(group.nodes(rank), backend.attempt);
    // After a restore, the port may be another engine's.
    const bool doubtful = report != nullptr ? report->phase() >= v1::RankReport::ENDED : cluster.held;
    const bool hidden = !url || (is_loopback(url->host) && !view.head && !plan.gateway_only());
    if (doubtful || (hidden && !view.report.has_inventory())) {
      offer(route, State::kStarting, fmt::format("{} is not known to run on {}", name, view.node.name()));
    } else if (hidden) {
      offer(route, State::kDown,
            fmt::format("{} listens at {} on {}, where the head cannot reach it; run it with `--expose gateway`", name,
                        plan.endpoint(), view.node.name()));
    } else {
      backend.id = fmt::format("{}/{}", backend.attempt, rank);
      backend.url = *url;
      backend.api_key = plan.ranks(rank).release().probe().bearer_token();
      route.backends.push_back(backend);
      offer(route, State::kReady, "");
    }
  }
}

void add_workload(const Cluster& cluster, const v1::Workload& workload, const Holds& holds, Route& route) {
  const std::string& name = workload.name();
  const v1::Group& target = *find_group(workload, v1::Group::TARGET);
  route.wait_timeout = wait_timeout(workload.serving());
  if (const v1::Group* serving = serving_group(workload)) {
    if (!holds.paused.contains(name)) return add_backends(cluster, name, *serving, route);
    offer(route, State::kStarting, name + " makes way for another model, and is then loaded again");
  } else if (is_active(target)) {
    const bool again = target.recovery().pending() || target.attempt().restart() || target.next().restart();
    offer(route, State::kStarting, name + (again ? " is restarting" : " is starting"));
  } else if (const Result<> here =
                 workload.serving().on_demand() ? check_nodes_not_lent(cluster, workload) : check_not_lent(workload);
             !here) {
    offer(route, State::kDown, fmt::format("{}; {}", here.error().cause, here.error().remedy));
  } else if (const auto refused = holds.refused.find(name); refused != holds.refused.end()) {
    offer(route, State::kDown,
          fmt::format("{} cannot be loaded: {}; {}", name, one_line(refused->second), refused->second.remedy));
  } else if (may_wake(cluster, workload)) {
    offer(route, State::kAsleep, name + " is loaded once there is room for it");
  } else if (target.attempt().has_fault()) {
    offer(route, State::kDown,
          fmt::format("{0} has failed: {1}; run `sparkd why {0}`", name, one_line(to_error(target.attempt().fault()))));
  } else {
    offer(route, State::kDown, fmt::format("{0} is stopped; run `sparkd start {0}`", name));
  }
}

void add_outside(const v1::Alias& alias, const Result<Environment>& secrets, Route& route) {
  const std::string& secret = alias.api_key_secret();
  if (!secret.empty() && !secrets)
    return offer(route, State::kDown,
                 fmt::format("the key of {} cannot be read: {}", alias.name(), secrets.error().cause));
  if (!secret.empty() && !secrets->contains(secret))
    return offer(route, State::kDown,
                 fmt::format("{} lacks its key; run `sparkd secret set {}`", alias.name(), secret));
  route.state = State::kReady;
  route.backends.push_back({.id = alias.name() + " at " + alias.url(),
                            .url = parse_base_url(alias.url()).value_or(Url()),
                            .api_key = secret.empty() ? "" : secrets->at(secret),
                            .models = {alias.model().empty() ? alias.name() : alias.model()},
                            .replica = parse_base_url(alias.url()).value_or(Url()).origin});
}

// Returns the state of one model of a deployment whose other replicas or revisions may serve other models.
State state_for(const Route& route, const v1::Group& group, const std::string& served) {
  if (route.backends.empty()) return route.state;
  if (std::ranges::any_of(route.backends, [&](const Backend& it) { return has(it.models, served); }))
    return State::kReady;
  return is_active(group) ? State::kStarting : State::kDown;
}

// A name that several deployments serve goes to the one that is nearest to answering.
void add_names(const Cluster& cluster, Routes& routes) {
  std::map<std::string, ModelCard> cards;
  for (const auto& [name, workload] : cluster.workloads) {
    const std::string& deployment = deployment_of(workload);
    if (!routes.routes.contains(deployment)) continue;
    if (const v1::Group* serving = serving_group(workload)) {
      cards[deployment] = card_of(*serving);
    } else if (const v1::Group* target = find_group(workload, v1::Group::TARGET)) {
      cards.try_emplace(deployment, card_of(*target));
    }
    for (const v1::Group& group : workload.groups()) {
      if (group.role() != v1::Group::TARGET && group.role() != v1::Group::PREDECESSOR) continue;
      for (const std::string& served : model_names(group)) {
        const NamedModel offered{.kind = "model",
                                 .route = deployment,
                                 .engine_name = served,
                                 .exactly = state_for(routes.routes.at(deployment), group, served),
                                 .card = card_of(group)};
        NamedModel& model = routes.models.try_emplace(served, offered).first->second;
        if (offered.exactly < model.exactly) model = offered;
      }
    }
  }
  for (const auto& [name, route] : routes.routes)
    routes.models[name] = {.kind = "deployment", .route = name, .engine_name = name, .card = cards[name]};
}

}  // namespace

Routes routes_of(const Cluster& cluster, const GatewayConfig& config, const Result<Environment>& secrets,
                 const Holds& holds) {
  Routes routes;
  for (const auto& [name, workload] : cluster.workloads) {
    if (workload.kind() == v1::Workload::SERVICE && !workload.serving().hidden() &&
        find_group(workload, v1::Group::TARGET) != nullptr)
      add_workload(cluster, workload, holds, routes.routes[deployment_of(workload)]);
  }
  add_names(cluster, routes);
  const NamedModels plain = routes.models;
  for (const auto& [name, alias] : config.aliases) {
    const auto* target = alias.url().empty() ? find_model(plain, alias.model()) : nullptr;
    const NamedModel model = target != nullptr ? target->second : NamedModel{"", kOwnRoute + name, alias.model()};
    if (!alias.url().empty()) {
      add_outside(alias, secrets, routes.routes[model.route]);
    } else if (model.kind.empty()) {
      offer(routes.routes[model.route], State::kDown,
            fmt::format("{} stands for `{}`, which {}; see `sparkd gateway`", name, alias.model(),
                        config.aliases.contains(alias.model()) ? "is an alias itself" : "no deployment serves"));
    }
    routes.models[name] = {"alias",        model.route,   model.engine_name, alias.defaults(),
                           alias.forced(), model.exactly, model.card};
  }
  for (const auto& [name, key] : config.keys)
    routes.keys[key.hash()] = {
        name, key.hash(), key.priority(), key.max_concurrent(), {key.models().begin(), key.models().end()}};
  routes.cors_origins = {cluster.settings.cors_origins().begin(), cluster.settings.cors_origins().end()};
  return routes;
}

}  // namespace sparkd::core
