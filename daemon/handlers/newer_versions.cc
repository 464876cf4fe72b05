#include "daemon/handlers/newer_versions.h"

#include "core/assets/fetch_scope.h"
#include "core/control/rollback.h"
#include "daemon/control/agent_call.h"
#include "daemon/handlers/asset_sources.h"

namespace sparkd::daemon {
namespace {

// The deployment as it is, and where its launch would run.
struct VersionsInUse {
  v1::Launch launch;
  v1::ImagePin image;
  std::string commit;
  v1::Group next;
  std::string asker;  // The head if it is online, since that is the likeliest to have the internet.
};

Result<VersionsInUse> versions_in_use(State& state, const std::string& name, const v1::Launch& launch) {
  const core::Cluster& cluster = state.cluster();
  const v1::Group& target = *TRY(core::find_target(cluster, name));
  const v1::Group next = TRY(core::place_trial(cluster, name, name, launch, TRY(state.attempt_inputs())));
  const v1::Launch present = *TRY(state.launch(name, target.revision()));
  const std::string first = cluster.online_nodes().front();
  return VersionsInUse{present, core::first_image(target.outcome(), target), target.outcome().model_commit(), next,
                       cluster.node(first).head ? first : next.nodes(0)};
}

// An image that was built by hand is in no registry.
void ask_for_newer_image(const ControlHandle& control, const VersionsInUse& now, const v1::AssetRequest& request,
                         NewerVersions& newer) {
  const v1::Asset::Image& image = request.asset().image();
  const std::optional<v1::ImagePin> own = core::choose_image(find_copies(control, now.next.nodes(0), request));
  if (!image.advice().empty() || core::contains(image.name(), "@") || (own && own->digest().empty())) return;
  v1::Call call;
  call.set_ask_registry(image.source().empty() ? image.name() : image.source());
  const Result<v1::CallReply> reply = AgentCall(control, now.asker, call).await(std::chrono::seconds(30));
  if (!reply) {
    newer.warnings.push_back(fmt::format("cannot look for a newer {}: {}", image.name(), reply.error().cause));
  } else if (image.name() == now.launch.sandbox().image() && !now.image.identity().empty() &&
             !now.image.digest().ends_with(reply->registry_digest())) {
    newer.found.push_back(fmt::format("image: {} has new content", image.name()));
  }
}

void ask_for_newer_model(const ControlHandle& control, const VersionsInUse& now, const v1::AssetRequest& request,
                         const core::FetchScope& scope, NewerVersions& newer) {
  const v1::Model& model = request.asset().model();
  const std::string& node = now.next.nodes(0);
  const v1::Identification listed = ask_hub(control, find_copies(control, node, request), node, scope, model);
  const std::string& commit = listed.manifest().commit();
  const auto is_it = [&](const v1::Model& it) {
    return it.served() && it.repository() == model.repository() && it.revision() == model.revision();
  };
  if (listed.has_fault()) {
    newer.warnings.push_back(fmt::format("cannot look for a newer {}: {}", model.repository(), listed.fault().cause()));
  } else if (std::ranges::any_of(now.launch.models(), is_it) && !now.commit.empty() && commit != now.commit) {
    newer.found.push_back(fmt::format("model commit: {:.12} -> {:.12}", now.commit, commit));
  }
}

}  // namespace

Result<NewerVersions> find_newer_versions(const ControlHandle& control, const std::string& deployment,
                                          const v1::Launch& launch) {
  const VersionsInUse now = TRY(control.call(versions_in_use, deployment, launch));
  const core::FetchScope scope = core::fetch_scope_for(now.next.attempt().plan(), 0, "");
  NewerVersions newer;
  for (const v1::Asset& asset : scope.request.assets()) {
    v1::AssetRequest request;
    *request.mutable_asset() = asset;
    if (asset.has_image()) ask_for_newer_image(control, now, request, newer);
    if (asset.has_model() && asset.model().served()) ask_for_newer_model(control, now, request, scope, newer);
  }
  return newer;
}

}  // namespace sparkd::daemon
