#include "core/control/ports.h"

#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

bool names_a_port(const v1::DeployRequest& request) {
  return std::ranges::count(request.bundle().options().overrides(), "port", &v1::Setting::key) > 0;
}

}  // namespace

std::optional<Resolved> on_port(const Cluster& cluster, v1::DeployRequest request, uint32_t port) {
  v1::Setting& option = *request.mutable_bundle()->mutable_options()->add_overrides();
  option.set_key("port");
  option.set_value(std::to_string(port));
  Result<Resolved> moved = resolve_request(typical_node(cluster), request);
  if (!moved || moved->launch.port() != port) return std::nullopt;
  return *std::move(moved);
}

Result<Resolved> resolve_request(const v1::Inventory& node, const v1::DeployRequest& request) {
  return resolve(request.bundle(), {request.tuned().begin(), request.tuned().end()}, node, request.insists_on_tuned());
}

Resolved with_own_port(const Cluster& cluster, const v1::DeployRequest& request, const v1::Launch* current,
                       Resolved resolved) {
  if (names_a_port(request)) return resolved;
  v1::Launch launch = resolved.launch;
  const uint32_t wanted = launch.port();
  if (current != nullptr && current->wanted_port() == wanted && (launch.gateway_only() || !current->gateway_only()))
    launch.set_port(current->port());
  const uint32_t port = choose_other_port(cluster, request.name(), launch).value_or(launch.port());
  std::optional<Resolved> moved = port == wanted ? std::nullopt : on_port(cluster, request, port);
  if (!moved) return resolved;
  moved->launch.set_wanted_port(wanted);
  if (!launch.gateway_only() && port != launch.port())
    moved->warnings.push_back(
        fmt::format("another deployment had port {}, so {} has {}; --port chooses one", wanted, request.name(), port));
  return *std::move(moved);
}

std::optional<Intent> on_spare_port(const Cluster& cluster, const v1::DeployRequest& request,
                                    const AttemptInputs& inputs, const v1::Outcome& pins, v1::Launch& launch) {
  const std::string& name = request.name();
  const bool moves = launch.gateway_only() && !names_a_port(request);
  const auto is_serving_sibling = [&](const auto& it) {
    return it.first != name && deployment_of(it.second) == deployment_of(cluster.workloads.at(name)) &&
           serving_group(it.second) != nullptr;
  };
  if (!moves && std::ranges::any_of(cluster.workloads, is_serving_sibling)) return std::nullopt;
  const std::optional<uint32_t> port = choose_spare_port(cluster, name, launch);
  const std::optional<Resolved> spare = port ? on_port(cluster, request, *port) : std::nullopt;
  if (!spare) return std::nullopt;
  Result<Intent> beside = run_workload(cluster, name, spare->launch, inputs, false, pins);
  if (!beside) return std::nullopt;
  v1::Attempt& attempt = *find_group(beside->change->workload, v1::Group::TARGET)->mutable_attempt();
  if (!attempt.overlaps()) return std::nullopt;
  attempt.set_stands_in(!moves);
  if (moves) {
    const uint32_t wanted = launch.wanted_port() != 0 ? launch.wanted_port() : launch.port();
    launch = spare->launch;
    launch.set_wanted_port(wanted);
  }
  return *std::move(beside);
}

}  // namespace sparkd::core
