#include "daemon/handlers/asset_sources.h"

#include <list>

#include "core/assets/asset.h"
#include "core/assets/selection.h"
#include "core/fabric/paths.h"
#include "core/model/fault.h"
#include "daemon/control/agent_call.h"
#include "platform/crypto.h"

namespace sparkd::daemon {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kAskTimeout = 5s;
constexpr auto kKernelsTimeout = 2s;  // A start can do without them.

Result<core::FetchScope> find_scope(const ControlHandle& control, OnLoop<Fetches> fetches, const std::string& node,
                                    const v1::AssetRequest& request) {
  control.await_nodes();
  std::optional<core::FetchScope> scope = control.read([&](const core::Cluster& cluster) {
    return core::find_fetch_scope(cluster, fetches->pulls, request.fetch_id(), node);
  });
  const v1::Asset& asked = request.asset();
  const auto same = [&](const v1::Asset& it) {
    return it.kind_case() == asked.kind_case() && core::name_of(it) == core::name_of(asked) &&
           it.cache() == asked.cache();
  };
  const auto shared = [&](const std::string& cache) { return core::has(scope->request.kernel_caches(), cache); };
  if (!scope || std::ranges::none_of(scope->request.assets(), same) ||
      !std::ranges::all_of(request.kernel_caches(), shared))
    return unavailable("this node has no use for that now");
  return *std::move(scope);
}

Result<v1::CallReply> ask_node(const ControlHandle& control, const std::string& node, v1::Call call,
                               std::chrono::milliseconds timeout) {
  call.set_deadline_ms(static_cast<uint32_t>(timeout.count()));
  std::optional<v1::CallReply> reply = AgentCall(control, node, std::move(call)).next(timeout);
  if (!reply) return unavailable("the node does not answer", "check its agent");
  if (reply->has_fault()) return Failure(core::to_error(reply->fault()));
  return *std::move(reply);
}

v1::Identification refused(const Error& error) {
  v1::Identification answer;
  *answer.mutable_fault() = core::to_fault(error);
  return answer;
}

v1::Identification identify_model(const ControlHandle& control, const std::string& node, const core::FetchScope& scope,
                                  v1::AssetRequest request) {
  // A node that asks again keeps to the commit that it was told.
  const bool first = request.wanted().commit().empty();
  v1::Model& model = *request.mutable_asset()->mutable_model();
  if (!first) model.set_revision(request.wanted().commit());
  const core::AssetCopies copies = find_copies(control, node, request);
  v1::Identification answer;
  for (const core::AssetCopy& copy : copies) {
    if (copy.local.has_busy()) *answer.mutable_busy() = copy.local.busy();
  }
  if (answer.has_busy()) return answer;
  const v1::LocalAsset chosen = core::choose_snapshot(copies).value_or(v1::LocalAsset());
  const v1::Manifest& known = *answer.mutable_manifest() = chosen.manifest();
  const bool refresh = first && scope.request.refresh();
  const bool usable = !refresh && !known.files().empty() &&
                      (!known.inferred() || (core::is_enough(known, model) && !request.need_listing()));
  const bool guess = chosen.dated_unix_ms() == 0;
  const bool doubtful = (chosen.doubtful() && known.inferred()) || core::lacks_config(known);
  if (usable && ((!guess && !doubtful) || scope.request.offline())) return answer;

  const bool has_weights = std::ranges::any_of(known.files(), core::is_main_weights, &v1::File::path);
  v1::Identification listed = refused(fail("downloading is off", "run it without --offline").value());
  if (!scope.request.offline()) {
    v1::Model at_commit = model;
    if (has_weights && !guess && !refresh) at_commit.set_revision(known.commit());
    listed = ask_hub(control, copies, node, scope, at_commit);
    // The Hub forgets commits when a branch is squashed.
    if (listed.has_fault() && listed.retry_s() == 0 && at_commit.revision() != model.revision())
      listed = ask_hub(control, copies, node, scope, model);
  }
  const auto unplugged =
      std::ranges::find_if(copies, [](const auto& it) { return !it.local.absent_archive().empty(); });
  const std::string lost = usable || refresh || unplugged == copies.end()
                               ? ""
                               : fmt::format("{} is archived in {}, which {} cannot read now", model.repository(),
                                             unplugged->local.absent_archive(), unplugged->name);
  if (!lost.empty() && listed.has_fault())
    return refused(
        fail(fmt::format("{}, and {}", lost, listed.fault().cause()), "connect that disk, and mount it").value());
  if (!lost.empty()) listed.add_warnings(lost + ", so it is downloaded again");
  if (!listed.has_fault()) return listed;
  if (usable) return answer;
  v1::Fault& fault = *listed.mutable_fault();
  listed.set_unheard_of(!has_weights && !refresh && fault.kind() == v1::Fault::UNAVAILABLE && listed.retry_s() == 0);
  const core::Files wanted = core::select_files(known, model).value_or(core::Files());
  const auto gap = std::ranges::find_if(wanted, [](const v1::File& it) { return it.hash().empty() && !it.loose(); });
  if (!refresh && !request.need_listing())
    fault.set_cause(fmt::format("no node has {}{}, and {}", gap != wanted.end() ? gap->path() + " of " : "",
                                model.repository(), fault.cause()));
  return listed;
}

// A branch can move between two nodes' questions, so the first answer of a fetch holds for all its nodes.
v1::Identification identify_pinned_model(const ControlHandle& control, OnLoop<Fetches> fetches, const std::string& node,
                                         const core::FetchScope& scope, v1::AssetRequest request) {
  v1::Identification answer = identify_model(control, node, scope, request);
  if (answer.has_fault() || answer.has_busy() || !request.wanted().commit().empty()) return answer;
  const std::string pinned = control.read([&](const core::Cluster& cluster) {
    std::erase_if(fetches->commits, [&](const auto& it) {
      return !core::find_fetch_scope(cluster, fetches->pulls, it.first.first, it.second.node);
    });
    const v1::Model& model = request.asset().model();
    return fetches->commits
        .try_emplace({request.fetch_id(), model.repository() + "@" + model.revision()}, node,
                     answer.manifest().commit())
        .first->second.commit;
  });
  if (pinned == answer.manifest().commit()) return answer;
  request.mutable_wanted()->set_commit(pinned);
  return identify_model(control, node, scope, request);
}

v1::Identification identify_folder(const ControlHandle& control, const std::string& node, const core::FetchScope& scope,
                                   v1::AssetRequest request) {
  v1::Call call;
  *call.mutable_local_asset() = request;
  request.set_need_hashes(false);
  const core::AssetCopies copies = find_copies(control, node, request);
  const auto own = std::ranges::find(copies, node, &core::AssetCopy::id);
  const bool own_will_do = scope.alone && own != copies.end() && own->local.whole() && !own->local.copy();
  std::optional<core::AssetCopy> chosen = own_will_do ? *own : core::choose_folder(copies);
  if (!chosen) {
    v1::Identification answer = refused(
        fail(fmt::format("the model {} does not exist on any node", request.asset().folder()), "correct the path")
            .value());
    answer.set_unheard_of(true);
    return answer;
  }
  // Two checkpoints of one model have the same sizes.
  const auto originals = std::ranges::count_if(
      copies, [](const core::AssetCopy& it) { return it.local.has_manifest() && !it.local.copy(); });
  if (originals > 1 && !scope.alone) call.mutable_local_asset()->set_need_hashes(true);
  if (call.local_asset().need_hashes()) {
    const Result<v1::CallReply> reply = at(chosen->name, ask_node(control, chosen->id, call, kAskTimeout));
    if (!reply) return refused(reply.error());
    chosen->local = reply->local_asset();
  }
  v1::Identification answer;
  *answer.mutable_manifest() = chosen->local.manifest();
  if (chosen->local.has_busy()) *answer.mutable_busy() = chosen->local.busy();
  return answer;
}

// Grants go from the node that has the content back to the node that wants it, since each relay must know the next
// one's port.
Result<> grant_transfers(const ControlHandle& control, const std::vector<core::TransferPath>& paths,
                         const v1::AssetRequest& content, v1::Offer& offer) {
  v1::Call call;
  *call.mutable_grant()->mutable_content() = content;
  for (const core::TransferPath& path : paths) {
    v1::Pass& pass = *call.mutable_grant()->add_passes();
    pass.set_ticket(platform::random_hex(16));
    pass.mutable_from()->Assign(path.hops.back().from.begin(), path.hops.back().from.end());
    if (path.kind > v1::Route::RELAYED) pass.set_key(platform::random_hex(16));
  }
  const uint32_t port = TRY(ask_node(control, paths[0].hops.back().node, call, kAskTimeout)).peer_port();
  for (int index = 0; const core::TransferPath& path : paths) {
    v1::Route route;
    route.set_kind(path.kind);
    route.set_endpoint(fmt::format("{}:{}", path.hops.back().address, port));
    *route.mutable_pass() = call.grant().passes(index++);
    for (auto hop = path.hops.rbegin() + 1; hop != path.hops.rend() && !route.endpoint().empty(); ++hop) {
      v1::Call relay;
      v1::Pass& pass = *relay.mutable_grant()->add_passes() = route.pass();
      pass.mutable_from()->Assign(hop->from.begin(), hop->from.end());
      pass.set_forward(route.endpoint());
      const Result<v1::CallReply> reply = ask_node(control, hop->node, relay, kAskTimeout);
      route.set_endpoint(reply ? fmt::format("{}:{}", hop->address, reply->peer_port()) : "");
    }
    if (!route.endpoint().empty()) *offer.add_routes() = std::move(route);
  }
  return {};
}

}  // namespace

// The head is the likeliest to have the internet, and the asking node to have a token.
v1::Identification ask_hub(const ControlHandle& control, core::AssetCopies nodes, const std::string& asker,
                           const core::FetchScope& scope, const v1::Model& model) {
  std::erase_if(nodes, [&](const core::AssetCopy& it) { return !it.head && it.id != asker; });
  std::ranges::stable_partition(nodes, &core::AssetCopy::head);
  v1::Call call;
  *call.mutable_ask_hub()->mutable_model() = model;
  *call.mutable_ask_hub()->mutable_hub() = scope.hub;
  v1::Identification best = refused(unavailable("no node could ask the Hub", "try again").value());
  for (const core::AssetCopy& node : nodes) {
    const Result<v1::CallReply> reply = ask_node(control, node.id, call, 300s);
    if (!reply) continue;
    if (!reply->listing().has_fault()) return reply->listing();
    if (best.fault().kind() == v1::Fault::UNAVAILABLE && best.retry_s() == 0) best = reply->listing();
  }
  return best;
}

core::AssetCopies find_copies(const ControlHandle& control, const std::string& node, const v1::AssetRequest& request) {
  core::AssetCopies asked = control.read([&](const core::Cluster& cluster) {
    const std::string& architecture = cluster.node(node).report.inventory().architecture();
    core::AssetCopies nodes;
    for (const auto& [id, view] : cluster.nodes) {
      const v1::Inventory& it = view.report.inventory();
      const bool fits =
          !request.asset().has_image() || id == node || (!it.has_docker_fault() && it.architecture() == architecture);
      if (fits && view.online) nodes.push_back({id, view.node.name(), view.head});
    }
    return nodes;
  });
  v1::Call call;
  const std::chrono::milliseconds timeout = request.kernel_caches().empty() ? kAskTimeout : kKernelsTimeout;
  call.set_deadline_ms(static_cast<uint32_t>(timeout.count()));
  *call.mutable_local_asset() = request;
  std::list<AgentCall> calls;
  for (const core::AssetCopy& copy : asked) calls.emplace_back(control, copy.id, call);
  const Clock::time_point deadline = Clock::now() + timeout;
  core::AssetCopies copies;
  for (auto copy = asked.begin(); AgentCall& remote : calls) {
    const std::optional<v1::CallReply> reply =
        remote.next(std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now()));
    if (reply && reply->has_local_asset()) copies.emplace_back(*copy).local = reply->local_asset();
    ++copy;
  }
  return copies;
}

Result<v1::Identification> identify_asset(const ControlHandle& control, OnLoop<Fetches> fetches,
                                          const std::string& node, const v1::AssetRequest& request) {
  const core::FetchScope scope = TRY(find_scope(control, fetches, node, request));
  if (request.asset().has_model()) return identify_pinned_model(control, fetches, node, scope, request);
  if (!request.asset().has_image()) return identify_folder(control, node, scope, request);
  v1::Identification answer;
  if (const auto image = core::choose_image(find_copies(control, node, request))) *answer.mutable_image() = *image;
  return answer;
}

Result<v1::Sources> locate_asset(const ControlHandle& control, OnLoop<Fetches> fetches, const std::string& node,
                                 const v1::AssetRequest& request) {
  v1::Sources sources;
  *sources.mutable_hub() = TRY(find_scope(control, fetches, node, request)).hub;
  const core::AssetCopies copies = find_copies(control, node, request);
  std::map<std::string, v1::Inventory> inventories;
  control.read([&](const core::Cluster& cluster) {
    for (const auto& [id, view] : cluster.nodes) {
      const bool answered = std::ranges::count(copies, id, &core::AssetCopy::id) > 0;
      if (!answered) sources.add_silent(view.node.name());
      if (answered || id == node) inventories[id] = view.report.inventory();
    }
  });
  for (const core::AssetCopy& copy : copies) {
    const v1::LocalAsset& held = copy.local;
    if (copy.id != node && held.fetching()) sources.set_fetcher(copy.name);
    if (copy.id == node || (!held.has_image() && held.manifest().files().empty())) continue;
    if (!request.kernel_caches().empty() && !held.kernels()) continue;
    v1::Offer offer;
    v1::AssetRequest content = request;
    offer.set_node(copy.name);
    *offer.mutable_files() = *content.mutable_wanted()->mutable_files() = held.manifest().files();
    content.clear_image();
    if (held.has_image()) *offer.mutable_image() = *content.mutable_image() = held.image();
    if (grant_transfers(control, core::find_transfer_paths(inventories, node, copy.id), content, offer)) {
      *sources.add_offers() = std::move(offer);
    } else {
      sources.add_silent(copy.name);
    }
  }
  std::ranges::stable_sort(*sources.mutable_offers(), {}, [](const v1::Offer& it) { return it.routes(0).kind(); });
  return sources;
}

}  // namespace sparkd::daemon
