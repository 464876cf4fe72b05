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

constexpr auto kPatience = 5s;

Result<core::FetchScope> authorise(Controller& controller, const std::string& node, const v1::AssetRequest& request) {
  controller.await_nodes();
  std::optional<core::FetchScope> mandate = controller.loop.call(
      [&] { return core::find_fetch_scope(controller.state.cluster(), controller.pulls, request.fetch_id(), node); });
  const v1::Asset& asked = request.asset();
  const auto same = [&](const v1::Asset& it) {
    return it.kind_case() == asked.kind_case() && core::name_of(it) == core::name_of(asked) &&
           it.cache() == asked.cache();
  };
  if (!mandate || std::ranges::none_of(mandate->request.assets(), same))
    return unavailable("this node has no use for that now");
  return *std::move(mandate);
}

Result<v1::CallReply> ask(Controller& controller, const std::string& node, v1::Call call,
                          std::chrono::milliseconds patience) {
  call.set_deadline_ms(static_cast<uint32_t>(patience.count()));
  std::optional<v1::CallReply> reply = RemoteCall(controller, node, std::move(call)).next(patience);
  if (!reply) return unavailable("the node does not answer", "check its agent");
  if (reply->has_fault()) return Failure(core::to_error(reply->fault()));
  return *std::move(reply);
}

v1::Identification refused(const Error& error) {
  v1::Identification answer;
  *answer.mutable_fault() = core::to_fault(error);
  return answer;
}

// The head is the likeliest to have the internet, and the asking node to have a token.
v1::Identification ask_hub(Controller& controller, core::AssetCopies nodes, const std::string& asker,
                           const core::FetchScope& mandate, const v1::Model& model) {
  std::erase_if(nodes, [&](const core::AssetCopy& it) { return !it.head && it.id != asker; });
  std::ranges::stable_partition(nodes, &core::AssetCopy::head);
  v1::Call call;
  *call.mutable_ask_hub()->mutable_model() = model;
  *call.mutable_ask_hub()->mutable_hub() = mandate.hub;
  v1::Identification best = refused(unavailable("no node could ask the Hub", "try again").value());
  for (const core::AssetCopy& node : nodes) {
    const Result<v1::CallReply> reply = ask(controller, node.id, call, 300s);
    if (!reply) continue;
    if (!reply->listing().has_fault()) return reply->listing();
    if (best.fault().kind() == v1::Fault::UNAVAILABLE && best.retry_s() == 0) best = reply->listing();
  }
  return best;
}

v1::Identification identify_model(Controller& controller, const std::string& node, const core::FetchScope& mandate,
                                  v1::AssetRequest request) {
  // A node that asks again keeps to the commit that it was told.
  const bool first = request.wanted().commit().empty();
  v1::Model& model = *request.mutable_asset()->mutable_model();
  if (!first) model.set_revision(request.wanted().commit());
  const core::AssetCopies holders = ask_holders(controller, node, request);
  v1::Identification answer;
  for (const core::AssetCopy& holder : holders) {
    if (holder.holding.has_busy()) *answer.mutable_busy() = holder.holding.busy();
  }
  if (answer.has_busy()) return answer;
  const v1::LocalAsset chosen = core::choose_snapshot(holders).value_or(v1::LocalAsset());
  const v1::Manifest& known = *answer.mutable_manifest() = chosen.manifest();
  const bool refresh = first && mandate.request.refresh();
  const bool usable = !refresh && !known.files().empty() &&
                      (!known.inferred() || (core::is_enough(known, model) && !request.need_listing()));
  const bool guess = chosen.dated_unix_ms() == 0;
  if (usable && ((!guess && !(chosen.doubtful() && known.inferred())) || mandate.request.offline())) return answer;

  const bool has_weights = std::ranges::any_of(known.files(), core::is_main_weights, &v1::File::path);
  v1::Identification listed = refused(fail("downloading is off", "run it without --offline").value());
  if (!mandate.request.offline()) {
    v1::Model at_commit = model;
    if (has_weights && !guess && !refresh) at_commit.set_revision(known.commit());
    listed = ask_hub(controller, holders, node, mandate, at_commit);
    // The Hub forgets commits when a branch is squashed.
    if (listed.has_fault() && listed.retry_s() == 0 && at_commit.revision() != model.revision())
      listed = ask_hub(controller, holders, node, mandate, model);
  }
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

// A branch can move between two nodes' questions, so the first answer of an errand holds for all its nodes.
v1::Identification identify_for_all(Controller& controller, const std::string& node, const core::FetchScope& mandate,
                                    v1::AssetRequest request) {
  v1::Identification answer = identify_model(controller, node, mandate, request);
  if (answer.has_fault() || answer.has_busy() || !request.wanted().commit().empty()) return answer;
  const std::string agreed = controller.loop.call([&] {
    std::erase_if(controller.agreed_commits, [&](const auto& it) {
      return !core::find_fetch_scope(controller.state.cluster(), controller.pulls, it.first.first, it.second.node);
    });
    const v1::Model& model = request.asset().model();
    return controller.agreed_commits
        .try_emplace({request.fetch_id(), model.repository() + "@" + model.revision()}, node,
                     answer.manifest().commit())
        .first->second.commit;
  });
  if (agreed == answer.manifest().commit()) return answer;
  request.mutable_wanted()->set_commit(agreed);
  return identify_model(controller, node, mandate, request);
}

v1::Identification identify_folder(Controller& controller, const std::string& node, const core::FetchScope& mandate,
                                   v1::AssetRequest request) {
  v1::Call call;
  *call.mutable_local_asset() = request;
  request.set_need_hashes(false);
  const core::AssetCopies holders = ask_holders(controller, node, request);
  const auto own = std::ranges::find(holders, node, &core::AssetCopy::id);
  const bool own_will_do = mandate.alone && own != holders.end() && own->holding.whole() && !own->holding.copy();
  std::optional<core::AssetCopy> chosen = own_will_do ? *own : core::choose_folder(holders);
  if (!chosen) {
    v1::Identification answer = refused(
        fail(fmt::format("the model {} does not exist on any node", request.asset().folder()), "correct the path")
            .value());
    answer.set_unheard_of(true);
    return answer;
  }
  // Two checkpoints of one model have the same sizes.
  const auto originals = std::ranges::count_if(
      holders, [](const core::AssetCopy& it) { return it.holding.has_manifest() && !it.holding.copy(); });
  if (originals > 1 && !mandate.alone) call.mutable_local_asset()->set_need_hashes(true);
  if (call.local_asset().need_hashes()) {
    const Result<v1::CallReply> reply = at(chosen->name, ask(controller, chosen->id, call, kPatience));
    if (!reply) return refused(reply.error());
    chosen->holding = reply->local_asset();
  }
  v1::Identification answer;
  *answer.mutable_manifest() = chosen->holding.manifest();
  if (chosen->holding.has_busy()) *answer.mutable_busy() = chosen->holding.busy();
  return answer;
}

// From the node that has the content backward, since each relay must know the next one's port.
Result<> open_ways(Controller& controller, const std::vector<core::TransferPath>& ways, const v1::AssetRequest& content,
                   v1::Offer& offer) {
  v1::Call call;
  *call.mutable_grant()->mutable_content() = content;
  for (const core::TransferPath& way : ways) {
    v1::Pass& pass = *call.mutable_grant()->add_passes();
    pass.set_ticket(platform::random_hex(16));
    pass.mutable_from()->Assign(way.hops.back().from.begin(), way.hops.back().from.end());
    if (way.kind > v1::Route::RELAYED) pass.set_key(platform::random_hex(16));
  }
  const uint32_t port = TRY(ask(controller, ways[0].hops.back().node, call, kPatience)).peer_port();
  for (int index = 0; const core::TransferPath& way : ways) {
    v1::Route route;
    route.set_kind(way.kind);
    route.set_endpoint(fmt::format("{}:{}", way.hops.back().address, port));
    *route.mutable_pass() = call.grant().passes(index++);
    for (auto hop = way.hops.rbegin() + 1; hop != way.hops.rend() && !route.endpoint().empty(); ++hop) {
      v1::Call relay;
      v1::Pass& pass = *relay.mutable_grant()->add_passes() = route.pass();
      pass.mutable_from()->Assign(hop->from.begin(), hop->from.end());
      pass.set_forward(route.endpoint());
      const Result<v1::CallReply> reply = ask(controller, hop->node, relay, kPatience);
      route.set_endpoint(reply ? fmt::format("{}:{}", hop->address, reply->peer_port()) : "");
    }
    if (!route.endpoint().empty()) *offer.add_routes() = std::move(route);
  }
  return {};
}

}  // namespace

core::AssetCopies ask_holders(Controller& controller, const std::string& node, const v1::AssetRequest& request) {
  core::AssetCopies asked = controller.loop.call([&] {
    const core::Cluster& cluster = controller.state.cluster();
    const std::string& architecture = cluster.node(node).report.inventory().architecture();
    core::AssetCopies nodes;
    for (const auto& [id, view] : cluster.nodes) {
      const v1::Inventory& it = view.report.inventory();
      const bool fits =
          !request.asset().has_image() || id == node || (!it.has_docker_fault() && it.architecture() == architecture);
      if (fits && controller.sessions.require(id, "assets")) nodes.push_back({id, view.node.name(), view.head});
    }
    return nodes;
  });
  v1::Call call;
  call.set_deadline_ms(std::chrono::milliseconds(kPatience).count());
  *call.mutable_local_asset() = request;
  std::list<RemoteCall> calls;
  for (const core::AssetCopy& holder : asked) calls.emplace_back(controller, holder.id, call);
  const Clock::time_point deadline = Clock::now() + kPatience;
  core::AssetCopies holders;
  for (auto holder = asked.begin(); RemoteCall& remote : calls) {
    const std::optional<v1::CallReply> reply =
        remote.next(std::chrono::duration_cast<std::chrono::milliseconds>(deadline - Clock::now()));
    if (reply && reply->has_local_asset()) holders.emplace_back(*holder).holding = reply->local_asset();
    ++holder;
  }
  return holders;
}

Result<v1::Identification> identify_asset(Controller& controller, const std::string& node,
                                          const v1::AssetRequest& request) {
  const core::FetchScope mandate = TRY(authorise(controller, node, request));
  if (request.asset().has_model()) return identify_for_all(controller, node, mandate, request);
  if (!request.asset().has_image()) return identify_folder(controller, node, mandate, request);
  v1::Identification answer;
  if (const auto image = core::choose_image(ask_holders(controller, node, request))) *answer.mutable_image() = *image;
  return answer;
}

Result<v1::Sources> locate_asset(Controller& controller, const std::string& node, const v1::AssetRequest& request) {
  v1::Sources sources;
  *sources.mutable_hub() = TRY(authorise(controller, node, request)).hub;
  const core::AssetCopies holders = ask_holders(controller, node, request);
  std::map<std::string, v1::Inventory> inventories;
  controller.loop.call([&] {
    for (const auto& [id, view] : controller.state.cluster().nodes) {
      const bool answered = std::ranges::count(holders, id, &core::AssetCopy::id) > 0;
      if (!answered) sources.add_silent(view.node.name());
      if (answered || id == node) inventories[id] = view.report.inventory();
    }
  });
  for (const core::AssetCopy& holder : holders) {
    const v1::LocalAsset& held = holder.holding;
    if (holder.id != node && held.fetching()) sources.set_fetcher(holder.name);
    if (holder.id == node || (!held.has_image() && held.manifest().files().empty())) continue;
    v1::Offer offer;
    v1::AssetRequest content = request;
    offer.set_node(holder.name);
    *offer.mutable_files() = *content.mutable_wanted()->mutable_files() = held.manifest().files();
    content.clear_image();
    if (held.has_image()) *offer.mutable_image() = *content.mutable_image() = held.image();
    if (open_ways(controller, core::find_transfer_paths(inventories, node, holder.id), content, offer)) {
      *sources.add_offers() = std::move(offer);
    } else {
      sources.add_silent(holder.name);
    }
  }
  std::ranges::stable_sort(*sources.mutable_offers(), {}, [](const v1::Offer& it) { return it.routes(0).kind(); });
  return sources;
}

}  // namespace sparkd::daemon
