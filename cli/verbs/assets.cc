// `model` and `image` list, verify and delete what the nodes store.
#include <set>
#include "cli/input/prompt.h"
#include "cli/progress/transfers.h"
#include "cli/verbs/new_images.h"
#include "cli/verbs/verbs.h"
#include "core/assets/asset.h"
#include "core/plan/images.h"

namespace sparkd::cli {
namespace {

using Order = v1::MaintenanceRequest;
using NodeItems = std::vector<std::pair<std::string, v1::Item>>;  // Each item with its node's name.

// The options of the verbs under `model` and `image`. Each verb omits those that do not apply to it.
struct AssetOptions : JsonOptions {
  List models = positionals("MODEL", "ORG/NAME, or the path of a copied folder");
  OptionalText older_than = option("--older-than", "TIME", "How long unused, such as 7d or 0 (default: 30d)");
  Flag history = flag("--history", "Also what only earlier revisions need");
  List nodes = comma_list("--node", "NAME", "Only on this node; repeatable");
  Number node_count = nodes_option(nodes, {1, 1'000'000}, "Only on these nodes: NAME,NAME");
  Flag dry_run = flag("--dry-run", "Only show what would go");
  Flag yes = flag("--yes,-y", "Do not ask");
};

struct ModelsOptions : AssetOptions {
  ModelsOptions() { omit({&older_than, &history, &dry_run, &yes}); }
};
struct RemoveModelsOptions : AssetOptions {
  RemoveModelsOptions() {
    omit({&older_than, &history});
    parameter_of(&yes).help = "Do not ask, even if a stopped deployment needs them";
  }
};
struct PruneModelsOptions : AssetOptions {
  PruneModelsOptions() { omit({&models}); }
};
struct ListImagesOptions : ModelsOptions {
  ListImagesOptions() { omit({&models}); }
};
struct RemoveImagesOptions : RemoveModelsOptions {
  RemoveImagesOptions() {
    parameter_of(&models).names = "IMAGE";
    parameter_of(&models).help = "Its name, or its identity in `sparkd image list`";
    parameter_of(&yes).help = "Do not ask, even if a stopped deployment, a profile or a rollback needs them";
  }
};
struct PruneImagesOptions : AssetOptions {
  PruneImagesOptions() { omit({&models, &older_than}); }
};

NodeItems items_of(const v1::ClusterProgress& progress) {
  NodeItems items;
  for (const v1::NodeProgress& node : progress.nodes()) {
    for (const v1::Item& item : node.items()) items.emplace_back(node.node(), item);
  }
  std::ranges::sort(items, {}, [](const auto& it) { return std::tuple(it.second.kind(), it.second.name(), it.first); });
  return items;
}

std::string state_of(const v1::Item& item) {
  if (item.kind() == v1::Item::COMPILE_CACHE) return "compile cache";
  if (item.kind() == v1::Item::LEFTOVERS) return "leftovers";
  if (item.kind() == v1::Item::ARCHIVE) return "archived in " + core::printable(item.origin());
  return !item.whole() ? "incomplete" : item.kind() == v1::Item::FOLDER ? "whole copy" : "whole";
}

std::string table_of(const NodeItems& items, bool images) {
  std::vector<core::Strings> rows{
      {images ? "IMAGE" : "MODEL", "NODE", images ? "IDENTITY" : "COMMIT", "SIZE", "STATE", "LAST USED", "NEEDED BY"}};
  const bool has_origins =
      images && std::ranges::any_of(items, [](const auto& it) { return !it.second.origin().empty(); });
  if (has_origins) rows.back().emplace_back("BUILT FROM");
  for (const auto& [node, item] : items) {
    const std::string users = core::join({item.used_by().begin(), item.used_by().end()}, " ");
    rows.push_back(
        {core::printable(item.name()), node, item.version().substr(0, 12),
         core::size_text(static_cast<double>(item.bytes())), state_of(item),
         item.used_unix_ms() > 0 ? local_time(item.used_unix_ms()) : "not by sparkd",
         users.empty() && images && !item.notes().empty() ? core::replace_all(item.notes(0), " needs it", "") : users});
    if (has_origins) rows.back().push_back(core::printable(item.origin()));
  }
  for (core::Strings& row : rows) {
    if (images) row.erase(row.begin() + 4);
  }
  return table(rows);
}

Result<v1::MaintainAssetsRequest> request_of(const AssetOptions& options, Order::Action action, bool images) {
  if (options.node_count) return bad_input("a number does not say which nodes are meant", "write --nodes NAME,NAME");
  v1::MaintainAssetsRequest request;
  request.mutable_order()->set_action(action);
  request.mutable_order()->set_images(images);
  for (const std::string& name : options.models) request.mutable_order()->add_names(name);
  request.mutable_nodes()->Assign(options.nodes.begin(), options.nodes.end());
  return request;
}

Result<> check_found(const v1::MaintainAssetsRequest& request, const v1::ClusterProgress& progress) {
  TRY(check_nodes(progress));
  const NodeItems items = items_of(progress);
  for (const std::string& name : request.order().names()) {
    if (std::ranges::none_of(items, [&](const auto& it) { return it.second.name() == name; }))
      return bad_input(fmt::format("no node has `{}`", name),
                       fmt::format("give a name from `sparkd {} list`", request.order().images() ? "image" : "model"));
  }
  return {};
}

template <typename Own>
Result<> list_assets(bool images, const Own& options) {
  const v1::MaintainAssetsRequest request = TRY(request_of(options, Order::LIST, images));
  const v1::ClusterProgress progress = TRY(follow_maintenance(TRY(find_controller()), request));
  const NodeItems items = items_of(progress);
  options.json ? print_json(progress) : print(items.empty() ? "The nodes have none." : table_of(items, images));
  return check_found(request, progress);
}

Result<> verify(const ModelsOptions& options) {
  const v1::MaintainAssetsRequest request = TRY(request_of(options, Order::VERIFY, false));
  const v1::ClusterProgress progress = TRY(follow_maintenance(TRY(find_controller()), request));
  if (options.json) print_json(progress);
  size_t problems = 0;
  for (const auto& [node, item] : items_of(progress)) {
    problems += item.problems_size();
    if (options.json) continue;
    print(fmt::format("{} on {}: {}", item.name(), node, state_of(item)));
    for (const auto* lines : {&item.problems(), &item.notes()}) {
      for (const std::string& line : *lines) print("  " + line);
    }
  }
  TRY(check_found(request, progress));
  if (problems == 0) return {};
  return fail(core::count_of(problems, "file") + " cannot be used",
              "`sparkd pull MODEL` repairs them, as the next start does");
}

// Names the items that stopped or sleeping deployments need. The nodes themselves refuse to delete what a serving
// deployment uses.
std::string still_needed(const NodeItems& items, const v1::ClusterStatus& status) {
  const auto serves = [&](const std::string& name) {
    return std::ranges::any_of(status.workloads(), [&](const v1::WorkloadStatus& it) {
      return it.name() == name && it.phase() == v1::Phase::READY;
    });
  };
  std::set<std::string> needed;
  for (const auto& [node, item] : items) {
    for (const std::string& user : item.used_by()) {
      if (!serves(user)) needed.insert(fmt::format("{}, which {} needs", item.name(), user));
    }
    if (item.kind() == v1::Item::IMAGE && item.used_by().empty() && !item.notes().empty())
      needed.insert(fmt::format("{}, although {}", item.name(), item.notes(0)));
  }
  return core::join({needed.begin(), needed.end()}, "; ");
}

// A dry run comes first, so that nothing goes unless all can, and so that the user can be asked.
Result<> delete_assets(const AssetOptions& options, v1::MaintainAssetsRequest request) {
  const Client client = TRY(find_controller());
  request.mutable_order()->set_dry_run(true);
  v1::ClusterProgress progress = TRY(follow_maintenance(client, request));
  TRY(check_found(request, progress));
  const NodeItems found = items_of(progress);
  if (!options.json) print(found.empty() ? "There is nothing to remove." : table_of(found, request.order().images()));
  // The real run is needed even with nothing to show: it takes sparkd's own tags off the images that the user has names
  // for.
  if (!options.dry_run) {
    const std::string needs_confirmation = request.order().action() == Order::PRUNE && !found.empty()
                                               ? core::count_of(found.size(), "item")
                                               : still_needed(found, TRY(client.status()));
    if (!needs_confirmation.empty()) TRY(ask_to_delete(needs_confirmation, options.yes, options.json));
    request.mutable_order()->set_dry_run(false);
    progress = TRY(follow_maintenance(client, request));
    double bytes = 0;
    for (const auto& [node, item] : items_of(progress)) bytes += static_cast<double>(item.bytes());
    if (!found.empty())
      note(fmt::format("Removed {}{}.", request.order().images() ? "up to " : "", core::size_text(bytes)));
  }
  if (options.json) print_json(progress);
  return check_nodes(progress);
}

Result<> remove_models(const RemoveModelsOptions& options) {
  if (options.models.empty()) return bad_input("no model is named", "write `sparkd model rm ORG/NAME`");
  return delete_assets(options, TRY(request_of(options, Order::REMOVE, false)));
}

Result<> remove_images(const RemoveImagesOptions& options) {
  if (options.models.empty()) return bad_input("no image is named", "write `sparkd image rm IMAGE`");
  for (const std::string& name : options.models) TRY(at(name, core::check_image_name(name)));
  return delete_assets(options, TRY(request_of(options, Order::REMOVE, true)));
}

template <typename Own>
Result<> prune(bool images, const Own& options) {
  v1::MaintainAssetsRequest request = TRY(request_of(options, Order::PRUNE, images));
  if (options.older_than != "0")
    request.mutable_order()->set_unused_seconds(
        TRY(at("--older-than", parse_duration(options.older_than.value_or("30d")))));
  request.set_forget_history(options.history);
  return delete_assets(options, request);
}

}  // namespace

Verb model_verb() {
  return verb_group(
      "model", "Look after the nodes' models and compile caches",
      {{"list", "Show what is where, and when it was last used", {list_assets<ModelsOptions>, false}},
       {"verify", "Read every file, and compare it with its hash", verify},
       model_archive_verb(),
       {"rm", "Delete models that are not in use", remove_models},
       {"prune",
        "Delete unused models and compile caches, old snapshots and unfinished files",
        {prune<PruneModelsOptions>, false},
        "It keeps what any deployment names, even a stopped one, and models that sparkd has never used."}});
}

Verb image_verb() {
  return verb_group("image", "Look after the nodes' images",
                    {{"list", "Show what is where, and what needs it", {list_assets<ListImagesOptions>, true}},
                     image_build_verb(),
                     image_bake_verb(),
                     {"rm", "Delete images that no running container has", remove_images,
                      "As with `docker rmi`, a tag goes alone while the image has another."},
                     {"prune",
                      "Delete the images that only sparkd keeps, and that no revision needs",
                      {prune<PruneImagesOptions>, true},
                      "An image that has a tag of yours, or a container, stays."}});
}

}  // namespace sparkd::cli
