#include "core/assets/asset.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/handlers.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using FetchScopes = std::map<std::string, core::FetchScope>;  // The key is a node id.

Result<FetchScopes> scopes_for_recipe(const ControlHandle& control, const v1::RunRequest& run) {
  const core::Resolved resolved = TRY(resolve_request(control, run));
  return control.call([&](State& state) -> Result<FetchScopes> {
    const v1::Group group =
        TRY(core::place_trial(state.cluster(), run.name(), run.name(), resolved.launch, TRY(state.attempt_inputs())));
    FetchScopes scopes;
    for (int rank = 0; rank < group.nodes_size(); ++rank)
      scopes[group.nodes(rank)] = core::fetch_scope_for(group.attempt().plan(), rank, "");
    return scopes;
  });
}

Result<FetchScopes> scopes_for_asset(const ControlHandle& control, const v1::PullRequest& request,
                                     v1::ClusterProgress& progress) {
  const v1::Asset& asset = request.asset();
  if (asset.has_model() ? !core::parse_repository(asset.model().repository()) : !asset.folder().starts_with('/'))
    return bad_input("this is neither a repository nor a folder", "write ORG/NAME, or a path from the root");
  TRY(core::check_revision(asset.model().revision()));
  core::FetchScope scope;
  *scope.request.add_assets() = asset;
  scope.hub.set_token(TRY(control.call(&State::secrets))["HF_TOKEN"]);
  scope.hub.set_endpoint(control.read(&core::Cluster::settings).hub_mirror());
  FetchScopes scopes;
  for (const std::string& node : TRY(choose_online_nodes(control, request.nodes(), progress))) scopes[node] = scope;
  return scopes;
}

// One node asks the registry about each name: the head if it can, since its image is the one that all get.
FetchScopes scopes_for_image_refresh(const ControlHandle& control, const FetchScopes& scopes) {
  const std::string head = control.read([&](const core::Cluster& cluster) -> std::string {
    for (const auto& [id, view] : cluster.nodes) {
      const v1::Inventory& it = view.report.inventory();
      if (view.head && view.online && !it.has_docker_fault() &&
          it.architecture() == cluster.node(scopes.begin()->first).report.inventory().architecture())
        return id;
    }
    return "";
  });
  FetchScopes refreshes;
  std::set<std::string> names;
  for (const auto& [node, scope] : scopes) {
    for (const v1::Asset& asset : scope.request.assets()) {
      if (asset.has_image() && names.insert(asset.image().name()).second)
        (*refreshes[head.empty() ? node : head].request.add_assets() = asset).mutable_image()->set_refresh(true);
    }
  }
  return refreshes;
}

bool run_fetches(const ControlHandle& control, OnLoop<Fetches> fetches, FetchScopes scopes,
                 const v1::PullRequest& request, v1::ClusterProgress& progress, const ProgressSink& sink) {
  const std::string id = platform::random_hex(8);
  std::map<std::string, v1::Call> calls;
  for (auto& [node, scope] : scopes) {
    v1::FetchRequest& fetch = scope.request;
    fetch.set_id(id);
    fetch.set_offline(fetch.offline() || request.offline());
    fetch.set_refresh(request.refresh());
    fetch.set_bytes_per_second(request.bytes_per_second());
    fetch.set_for_rank(false);
    *calls[node].mutable_pull() = fetch;
  }
  fetches.call([&](Fetches& all) {
    for (const auto& [node, scope] : scopes) all.pulls[{id, node}] = scope;
  });
  const bool done = fan_out(control, calls, true, progress, sink);
  fetches.call([&](Fetches& all) { std::erase_if(all.pulls, [&](const auto& it) { return it.first.first == id; }); });
  return done;
}

}  // namespace

v1::ClusterProgress copy_to_nodes(const ControlHandle& control, OnLoop<Fetches> fetches, const v1::Asset& asset,
                                  const core::Strings& nodes, const ProgressSink& sink) {
  FetchScopes scopes;
  for (const std::string& node : nodes) *scopes[node].request.add_assets() = asset;
  v1::PullRequest request;
  request.set_offline(true);
  v1::ClusterProgress progress;
  run_fetches(control, fetches, scopes, request, progress, sink);
  return progress;
}

Result<> pull_assets(const ControlHandle& control, OnLoop<Fetches> fetches, const v1::PullRequest& request,
                     const ProgressSink& sink) {
  if (request.refresh() && (request.offline() || request.run().bundle().options().offline()))
    return bad_input("--pull and --offline contradict each other", "leave one out");
  v1::ClusterProgress progress;
  const FetchScopes scopes =
      TRY(request.has_run() ? scopes_for_recipe(control, request.run()) : scopes_for_asset(control, request, progress));
  if (!request.refresh() ||
      run_fetches(control, fetches, scopes_for_image_refresh(control, scopes), request, progress, sink))
    run_fetches(control, fetches, scopes, request, progress, sink);
  return {};
}

}  // namespace sparkd::daemon
