#include "core/assets/asset.h"
#include "core/engine/registry.h"
#include "daemon/handlers/handlers.h"

namespace sparkd::daemon {
namespace {

struct AssetUsers {
  std::map<std::string, std::set<std::string>> present;  // The deployments that use a name or a version.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> live;  // Likewise for running ranks, by node id.
  std::set<std::string> past;                                                 // The versions that history needs.
};

core::Strings versions_in(const v1::Outcome& outcome) {
  core::Strings versions{outcome.model_commit()};
  for (const auto& [node, image] : outcome.images()) versions.push_back(image.identity());
  return versions;
}

// A recipe may also reach into the cache by a path.
core::Strings names_in(const v1::RankPlan& rank) {
  core::Strings names = core::cached_names_in(rank.DebugString());
  for (const v1::Model& model : rank.spec().models()) names.insert(names.end(), {model.repository(), model.revision()});
  names.insert(names.end(), rank.spec().required_paths().begin(), rank.spec().required_paths().end());
  return names;
}

// Only the node knows its user's home folder.
bool stands_for(const std::string& key, const std::string& name) {
  return key == name || (key.starts_with("~/") && name.ends_with(key.substr(1)));
}

Result<AssetUsers> find_uses(State& state) {
  AssetUsers uses;
  for (const auto& [name, workload] : state.cluster().workloads) {
    for (const auto& [number, outcome] : TRY(state.store().outcomes(name))) {
      for (const std::string& version : versions_in(outcome)) uses.past.insert(version);
    }
    for (const v1::Group& group : workload.groups()) {
      const auto& ranks = group.attempt().plan().ranks();
      for (int rank = 0; rank < ranks.size(); ++rank) {
        core::Strings keys = versions_in(group.outcome());
        std::ranges::copy(names_in(ranks[rank]), std::back_inserter(keys));
        for (const std::string& key : keys) {
          uses.present[key].insert(name);
          if (core::occupies(group, group.nodes(rank))) uses.live[{group.nodes(rank), key}].insert(name);
        }
      }
    }
  }
  for (const v1::Profile& profile : TRY(state.store().profiles())) {
    for (const v1::Profile::Member& member : profile.members()) {
      core::Strings keys = versions_in(member.group().outcome());
      std::ranges::copy(core::cached_names_in(member.revision().launch().DebugString()), std::back_inserter(keys));
      for (const v1::RankPlan& rank : member.group().attempt().plan().ranks())
        std::ranges::copy(names_in(rank), std::back_inserter(keys));
      for (const std::string& key : keys) uses.present[key].insert("profile:" + profile.name());
    }
  }
  uses.present.erase("");
  return uses;
}

// Refuses the whole removal, before any node has begun, if a running rank needs one of the names. With no
// `nodes`, a rank on any node counts.
Result<> check_unused(const core::Cluster& cluster, const AssetUsers& uses, const core::Strings& names,
                      const core::Strings& nodes) {
  for (const auto& [place, users] : uses.live) {
    if (core::has(names, place.second) && (nodes.empty() || core::has(nodes, place.first)))
      return fail(fmt::format("{} is in use by {}", place.second, *users.begin()),
                  fmt::format("run `sparkd stop {}` first", *users.begin()), cluster.node(place.first).node.name());
  }
  return {};
}

}  // namespace

Result<> check_removable(const ControlHandle& control, const std::string& model, const core::Strings& nodes) {
  return control.call([&](State& state) -> Result<> {
    TRY(check_not_held(state.cluster()));
    return check_unused(state.cluster(), TRY(find_uses(state)), {model}, nodes);
  });
}

Result<> maintain_assets(const ControlHandle& control, const v1::MaintainAssetsRequest& request,
                         const ProgressSink& sink) {
  v1::ClusterProgress progress;
  const core::Strings nodes = TRY(choose_online_nodes(control, request.nodes(), progress));
  v1::Call call;
  v1::MaintenanceRequest& order = *call.mutable_maintenance() = request.order();
  const AssetUsers uses = TRY(control.call([&](State& state) -> Result<AssetUsers> {
    if (order.action() >= v1::MaintenanceRequest::REMOVE) TRY(check_not_held(state.cluster()));
    AssetUsers found = TRY(find_uses(state));
    if (order.action() == v1::MaintenanceRequest::REMOVE && !order.images())
      TRY(check_unused(state.cluster(), found, {order.names().begin(), order.names().end()},
                       request.nodes().empty() ? core::Strings() : nodes));
    return found;
  }));
  for (const auto& [key, users] : uses.present) order.add_keep(key);
  if (!request.forget_history()) order.mutable_keep()->Add(uses.past.begin(), uses.past.end());
  order.clear_compile_caches();
  for (const core::Engine* engine : core::all_engines()) {
    for (const std::string& cache : engine->traits.cache_folders) {
      if (!engine->traits.caches_models && !core::has(order.compile_caches(), cache)) order.add_compile_caches(cache);
    }
  }
  if (order.action() >= v1::MaintenanceRequest::REMOVE && !order.dry_run()) {
    const std::string named = core::join({order.names().begin(), order.names().end()}, ", ");
    const char* unused = order.images() ? "unused images" : "unused models";
    control.record(core::EventType::kAssets, fmt::format("deleting {:.500} on {}", named.empty() ? unused : named,
                                                         core::count_of(nodes.size(), "node")));
  }
  std::map<std::string, v1::Call> calls;
  for (const std::string& node : nodes) calls[node] = call;
  fan_out(control, calls, false, progress, [&](v1::ClusterProgress shown) {
    for (v1::NodeProgress& node : *shown.mutable_nodes()) {
      for (v1::Item& item : *node.mutable_items()) {
        for (const auto& [key, users] : uses.present) {
          if (stands_for(key, order.images() ? item.version() : item.name()))
            item.mutable_used_by()->Add(users.begin(), users.end());
        }
        if (order.images() && item.used_by().empty() && uses.past.contains(item.version()))
          item.add_notes("history needs it");
      }
    }
    return sink(shown);
  });
  return {};
}

}  // namespace sparkd::daemon
