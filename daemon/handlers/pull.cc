#include "core/assets/asset.h"
#include "daemon/handlers/assets.h"
#include "daemon/handlers/deployments.h"
#include "daemon/handlers/intents.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using Mandates = std::map<std::string, core::FetchScope>;  // By node.

Result<Mandates> for_recipe(Controller& controller, const v1::RunRequest& run) {
  const core::Resolved resolved = TRY(resolve_request(controller, run));
  return controller.loop.call([&]() -> Result<Mandates> {
    const v1::Group group = TRY(core::place_trial(controller.state.cluster(), run.name(), run.name(), resolved.launch,
                                                  TRY(controller.state.attempt_inputs())));
    Mandates mandates;
    for (int rank = 0; rank < group.nodes_size(); ++rank)
      mandates[group.nodes(rank)] = core::fetch_scope_for(group.attempt().plan(), rank, "");
    return mandates;
  });
}

Result<Mandates> for_asset(Controller& controller, const v1::PullRequest& request, v1::Work& work) {
  const v1::Asset& asset = request.asset();
  if (asset.has_model() ? !core::parse_repository(asset.model().repository()) : !asset.folder().starts_with('/'))
    return bad_input("this is neither a repository nor a folder", "write ORG/NAME, or a path from the root");
  TRY(core::check_revision(asset.model().revision()));
  core::FetchScope mandate;
  *mandate.request.add_assets() = asset;
  mandate.hub.set_token(TRY(controller.loop.call([&] { return controller.state.secrets(); }))["HF_TOKEN"]);
  mandate.hub.set_endpoint(controller.loop.call([&] { return controller.state.cluster().settings.hub_mirror(); }));
  Mandates mandates;
  for (const std::string& node : TRY(choose_workers(controller, request.nodes(), work))) mandates[node] = mandate;
  return mandates;
}

// One node asks the registry about each name: the head if it can, since its image is the one that all get.
Mandates for_fresh_images(Controller& controller, const Mandates& mandates) {
  const std::string head = controller.loop.call([&]() -> std::string {
    const core::Cluster& cluster = controller.state.cluster();
    for (const auto& [id, view] : cluster.nodes) {
      const v1::Inventory& it = view.report.inventory();
      if (view.head && view.online && !it.has_docker_fault() &&
          it.architecture() == cluster.node(mandates.begin()->first).report.inventory().architecture())
        return id;
    }
    return "";
  });
  Mandates fresh;
  std::set<std::string> names;
  for (const auto& [node, mandate] : mandates) {
    for (const v1::Asset& asset : mandate.request.assets()) {
      if (asset.has_image() && names.insert(asset.image().name()).second)
        (*fresh[head.empty() ? node : head].request.add_assets() = asset).mutable_image()->set_refresh(true);
    }
  }
  return fresh;
}

bool run_errands(Controller& controller, Mandates mandates, const v1::PullRequest& request, v1::Work& work,
                 const WorkSink& sink) {
  const std::string id = platform::random_hex(8);
  std::map<std::string, v1::Call> calls;
  for (auto& [node, mandate] : mandates) {
    v1::FetchRequest& errand = mandate.request;
    errand.set_id(id);
    errand.set_offline(errand.offline() || request.offline());
    errand.set_refresh(request.refresh());
    errand.set_bytes_per_second(request.bytes_per_second());
    errand.set_for_rank(false);
    *calls[node].mutable_pull() = errand;
  }
  controller.loop.call([&] {
    for (const auto& [node, mandate] : mandates) controller.pulls[{id, node}] = mandate;
  });
  const bool done = fan_out(controller, calls, true, work, sink);
  controller.loop.call([&] { std::erase_if(controller.pulls, [&](const auto& it) { return it.first.first == id; }); });
  return done;
}

}  // namespace

Result<> pull_assets(Controller& controller, const v1::PullRequest& request, const WorkSink& sink) {
  if (request.refresh() && (request.offline() || request.run().bundle().options().offline()))
    return bad_input("--pull and --offline contradict each other", "leave one out");
  v1::Work work;
  const Mandates mandates =
      TRY(request.has_run() ? for_recipe(controller, request.run()) : for_asset(controller, request, work));
  if (!request.refresh() || run_errands(controller, for_fresh_images(controller, mandates), request, work, sink))
    run_errands(controller, mandates, request, work, sink);
  return {};
}

}  // namespace sparkd::daemon
