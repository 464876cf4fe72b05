#include "core/reconcile/ports.h"

#include "core/reconcile/serving.h"

namespace sparkd::core {
namespace {

bool names_a_port(const Submission& submission) {
  return std::ranges::count(submission.bundle.options().overrides(), "port", &v1::Setting::key) > 0;
}

}  // namespace

std::optional<Resolved> on_port(const Cluster& cluster, Submission submission, uint32_t port) {
  v1::Setting& option = *submission.bundle.mutable_options()->add_overrides();
  option.set_key("port");
  option.set_value(std::to_string(port));
  Result<Resolved> moved =
      resolve(submission.bundle, submission.tuned, typical_node(cluster), submission.insists_on_tuned);
  if (!moved || moved->launch.port() != port) return std::nullopt;
  return *std::move(moved);
}

Resolved with_own_port(const Cluster& cluster, const Submission& submission, const v1::Launch* current,
                       Resolved resolved) {
  if (names_a_port(submission)) return resolved;
  v1::Launch launch = resolved.launch;
  const uint32_t wanted = launch.port();
  if (current != nullptr && current->wanted_port() == wanted && (launch.gateway_only() || !current->gateway_only()))
    launch.set_port(current->port());
  const uint32_t port = choose_other_port(cluster, submission.name, launch).value_or(launch.port());
  std::optional<Resolved> moved = port == wanted ? std::nullopt : on_port(cluster, submission, port);
  if (!moved) return resolved;
  moved->launch.set_wanted_port(wanted);
  if (!launch.gateway_only() && port != launch.port())
    moved->warnings.push_back(
        fmt::format("another deployment had port {}, so {} has {}; --port chooses one", wanted, submission.name, port));
  return *std::move(moved);
}

void try_spare_port(const Cluster& cluster, const Submission& submission, const AttemptInputs& inputs, Intent& intent,
                    v1::Revision& revision) {
  const std::string& name = submission.name;
  const v1::Launch& launch = revision.launch();
  if (!wants_overlap(cluster, name, launch) || new_attempt(intent).overlaps()) return;
  const bool moves = launch.gateway_only() && !names_a_port(submission);
  const auto is_serving_sibling = [&](const auto& it) {
    return it.first != name && deployment_of(it.second) == deployment_of(cluster.workloads.at(name)) &&
           serving_group(it.second) != nullptr;
  };
  if (!moves && std::ranges::any_of(cluster.workloads, is_serving_sibling)) return;
  const uint32_t wanted = launch.wanted_port() != 0 ? launch.wanted_port() : launch.port();
  const std::optional<uint32_t> port = choose_spare_port(cluster, name, launch);
  const std::optional<Resolved> spare = port ? on_port(cluster, submission, *port) : std::nullopt;
  if (!spare) return;
  Result<Intent> beside = run_workload(cluster, name, spare->launch, inputs);
  if (!beside || !new_attempt(*beside).overlaps()) return;
  intent = *std::move(beside);
  new_attempt(intent).set_stands_in(!moves);
  if (!moves) return;
  *revision.mutable_launch() = spare->launch;
  revision.mutable_launch()->set_wanted_port(wanted);
}

}  // namespace sparkd::core
