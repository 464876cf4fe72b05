#include "core/assets/fetch_scope.h"

#include "core/assets/asset.h"

namespace sparkd::core {

// The Hub is asked as the engine would ask it.
FetchScope fetch_scope_for(const v1::Plan& plan, int rank, const std::string& id) {
  const v1::RankPlan& own = plan.ranks(rank);
  FetchScope scope{fetch_request_of(own.spec(), id), {}, plan.ranks_size() == 1};
  scope.hub.set_foreign(plan.foreign_hub());
  for (const auto* variables : {&own.spec().env(), &own.release().env()}) {
    for (const v1::Variable& it : *variables) {
      if (it.expand() && contains(it.value(), "$")) continue;
      if (it.name() == "HF_ENDPOINT") scope.hub.set_endpoint(it.value());
      if (it.name() == "HF_TOKEN" || (it.name() == "HUGGING_FACE_HUB_TOKEN" && scope.hub.token().empty()))
        scope.hub.set_token(it.value());
    }
  }
  return scope;
}

std::optional<FetchScope> find_fetch_scope(const Cluster& cluster, const Pulls& pulls, const std::string& id,
                                           const std::string& node) {
  if (const auto pull = pulls.find({id, node}); pull != pulls.end()) return pull->second;
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      const v1::Attempt& attempt = group.standby().attempt().id() == id ? group.standby().attempt() : group.attempt();
      const auto rank = static_cast<int>(std::ranges::find(group.nodes(), node) - group.nodes().begin());
      if (attempt.id() == id && attempt.stage() == v1::Attempt::PREPARING && rank < attempt.plan().ranks_size())
        return fetch_scope_for(attempt.plan(), rank, id);
    }
  }
  return std::nullopt;
}

}  // namespace sparkd::core
