#include "core/control/stored_request.h"

#include "core/control/rollout.h"
#include "core/recipe/recipe.h"
#include "core/reconcile/serving.h"

namespace sparkd::core {

Result<v1::DeployRequest> stored_request(const Cluster& cluster, Sources& sources, const std::string& name) {
  const v1::Group& target = *TRY(find_target(cluster, name));
  const v1::Workload& workload = cluster.workloads.at(name);
  if (workload.kind() != v1::Workload::SERVICE)
    return bad_input(name + " is not a deployment", "`sparkd status` lists the deployments");
  if (const std::string& first = deployment_of(workload); first != name)
    return bad_input(fmt::format("{} is a replica of {}", name, first), fmt::format("name {} itself", first));
  v1::DeployRequest request;
  request.set_name(name);
  *request.mutable_bundle() = TRY(sources.revision(name, target.revision())).bundle();

  // A rollback leaves the number of replicas alone, and 0.1.0 changed settings without storing a bundle.
  const Recipe recipe = TRY(parse_recipe(request.bundle()));
  const auto correct = [&](const std::string& key, const auto& written, const auto& actual) {
    if (written == actual) return;
    v1::Setting& setting = *request.mutable_bundle()->mutable_options()->add_overrides();
    setting.set_key("sparkd." + key);
    setting.set_value(fmt::format("{}", actual));
  };
  const v1::Serving& now = settings_of(workload, target);
  correct("on_demand", recipe.serving.on_demand(), now.on_demand());
  correct("idle_timeout_s", recipe.serving.idle_timeout_s(), now.idle_timeout_s());
  correct("wait_timeout_s", wait_timeout(recipe.serving).count(), wait_timeout(now).count());
  correct("drain_timeout_s", drain_timeout(recipe.serving).count(), drain_timeout(now).count());
  const auto word_for = [](v1::Serving::Expose it) { return it == v1::Serving::USUAL ? "" : name_of(it); };
  if (now.expose() != v1::Serving::UNFILTERED)
    correct("expose", word_for(recipe.serving.expose()), word_for(now.expose()));
  const bool grows = is_rolling_out(workload) && workload.rollout().action() == v1::Rollout::DEPLOY;
  correct("replicas", size_t{recipe.replicas},
          grows ? static_cast<size_t>(workload.rollout().replicas_size()) : replicas_of(cluster, name).size());
  return request;
}

}  // namespace sparkd::core
