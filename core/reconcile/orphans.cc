#include "core/reconcile/orphans.h"

#include <algorithm>
#include <set>

#include "core/model/names.h"

namespace sparkd::core {

std::map<std::string, std::vector<v1::Group>> find_orphans(const Cluster& cluster, v1::RankReport::Phase before) {
  std::set<std::pair<std::string, std::string>> known;  // Node and attempt.
  for (const auto& [name, workload] : cluster.workloads) {
    for (const v1::Group& group : workload.groups()) {
      for (const std::string& node : group.nodes()) {
        known.emplace(node, group.attempt().id());
        if (!is_live(group.standby().attempt())) known.emplace(node, group.standby().attempt().id());
      }
    }
  }
  std::map<std::string, std::vector<v1::Group>> orphans;
  for (const auto& [id, view] : cluster.nodes) {
    for (const v1::RankReport& rank : view.report.ranks()) {
      if (rank.phase() >= before || rank.standby() || known.contains({id, rank.attempt()}) ||
          !check_name(rank.workload(), ""))
        continue;
      std::vector<v1::Group>& groups = orphans[rank.workload()];
      const auto same =
          std::ranges::find(groups, rank.attempt(), [](const v1::Group& it) { return it.attempt().id(); });
      v1::Group& group = same != groups.end() ? *same : groups.emplace_back();
      group.set_id(rank.group());
      group.mutable_attempt()->set_id(rank.attempt());
      group.add_nodes(id);
    }
  }
  return orphans;
}

Result<> check_not_orphaned(const Cluster& cluster, const std::string& name) {
  const v1::Group* target = find_group(cluster.workload(name), v1::Group::TARGET);
  if ((target != nullptr && is_live(target->attempt())) || !find_orphans(cluster, v1::RankReport::ENDED).contains(name))
    return {};
  return fail(fmt::format("{} is orphaned: ranks run that this controller has no record of", name),
              fmt::format("`sparkd stop {}` ends them; until then, use Docker on their nodes", name));
}

}  // namespace sparkd::core
