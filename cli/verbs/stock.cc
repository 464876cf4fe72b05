// `model` and `image`: what the nodes keep.
#include <set>
#include "cli/connection/find.h"
#include "cli/interaction.h"
#include "cli/output/json.h"
#include "cli/output/terminal.h"
#include "cli/verbs/verbs.h"
#include "cli/work.h"
#include "core/assets/asset.h"

namespace sparkd::cli {
namespace {

using Order = v1::StockOrder;
using Placed = std::vector<std::pair<std::string, v1::Item>>;  // With their nodes.

Placed items_of(const v1::Work& work) {
  Placed items;
  for (const v1::NodeWork& node : work.nodes()) {
    for (const v1::Item& item : node.items()) items.emplace_back(node.node(), item);
  }
  std::ranges::sort(items, {}, [](const auto& it) { return std::tuple(it.second.kind(), it.second.name(), it.first); });
  return items;
}

std::string state_of(const v1::Item& item) {
  if (item.kind() == v1::Item::COMPILE_CACHE) return "compile cache";
  if (item.kind() == v1::Item::LEFTOVERS) return "leftovers";
  return !item.whole() ? "incomplete" : item.kind() == v1::Item::FOLDER ? "whole copy" : "whole";
}

std::string table_of(const Placed& items, bool images) {
  std::vector<core::Strings> rows{
      {images ? "IMAGE" : "MODEL", "NODE", images ? "IDENTITY" : "COMMIT", "SIZE", "STATE", "LAST USED", "NEEDED BY"}};
  for (const auto& [node, item] : items) {
    const std::string users = core::join({item.used_by().begin(), item.used_by().end()}, " ");
    rows.push_back({core::printable(item.name()), node, item.version().substr(0, 12),
                    core::size_text(static_cast<double>(item.bytes())), state_of(item),
                    item.used_unix_ms() > 0 ? local_time(item.used_unix_ms()) : "not by sparkd",
                    images && !item.notes().empty() ? "history" : users});
  }
  for (core::Strings& row : rows) {
    if (images) row.erase(row.begin() + 4);
  }
  return table(rows);
}

v1::StockRequest request_of(const Arguments& arguments, Order::Action action, bool images) {
  v1::StockRequest request;
  request.mutable_order()->set_action(action);
  request.mutable_order()->set_images(images);
  for (const std::string& name : arguments.all("MODEL")) request.mutable_order()->add_names(name);
  add_named_nodes(arguments, *request.mutable_nodes());
  return request;
}

Result<> check_found(const v1::StockRequest& request, const v1::Work& work) {
  TRY(check_nodes(work));
  const Placed items = items_of(work);
  for (const std::string& name : request.order().names()) {
    if (std::ranges::none_of(items, [&](const auto& it) { return it.second.name() == name; }))
      return bad_input(fmt::format("no node has `{}`", name), "give a name from `sparkd model list`");
  }
  return {};
}

Result<> list_stock(const Arguments& arguments, bool images) {
  const v1::StockRequest request = request_of(arguments, Order::LIST, images);
  const v1::Work work = TRY(see_stock_taken(TRY(find_controller()), request));
  const Placed items = items_of(work);
  arguments.json() ? print_json(work) : print(items.empty() ? "The nodes have none." : table_of(items, images));
  return check_found(request, work);
}

Result<> verify(const Arguments& arguments) {
  const v1::StockRequest request = request_of(arguments, Order::VERIFY, false);
  const v1::Work work = TRY(see_stock_taken(TRY(find_controller()), request));
  if (arguments.json()) print_json(work);
  size_t problems = 0;
  for (const auto& [node, item] : items_of(work)) {
    problems += item.problems_size();
    if (arguments.json()) continue;
    print(fmt::format("{} on {}: {}", item.name(), node, state_of(item)));
    for (const auto* lines : {&item.problems(), &item.notes()}) {
      for (const std::string& line : *lines) print("  " + line);
    }
  }
  TRY(check_found(request, work));
  if (problems == 0) return {};
  return fail(core::count_of(problems, "file") + " cannot be used",
              "`sparkd pull MODEL` repairs them, as the next start does");
}

// By deployments that are stopped or asleep. One that serves has its own copies, which are refused as in use.
std::string still_needed(const Placed& items, const v1::ClusterStatus& status) {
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
  }
  return core::join({needed.begin(), needed.end()}, "; ");
}

// It looks first, so that nothing goes unless all can, and so that the user can be asked.
Result<> clear_away(const Arguments& arguments, v1::StockRequest request) {
  const Client client = TRY(find_controller());
  request.mutable_order()->set_dry_run(true);
  v1::Work work = TRY(see_stock_taken(client, request));
  TRY(check_found(request, work));
  const Placed found = items_of(work);
  if (!arguments.json())
    print(found.empty() ? "There is nothing to remove." : table_of(found, request.order().images()));
  // Even with nothing to show, it takes sparkd's own tags off the images that the user has names for.
  if (!arguments.has("--dry-run")) {
    const std::string unasked = request.order().action() == Order::PRUNE && !found.empty()
                                    ? core::count_of(found.size(), "item")
                                    : still_needed(found, TRY(client.status()));
    if (!unasked.empty()) TRY(ask_to_delete(arguments, unasked));
    request.mutable_order()->set_dry_run(false);
    work = TRY(see_stock_taken(client, request));
    double bytes = 0;
    for (const auto& [node, item] : items_of(work)) bytes += static_cast<double>(item.bytes());
    if (!found.empty())
      note(fmt::format("Removed {}{}.", request.order().images() ? "up to " : "", core::size_text(bytes)));
  }
  if (arguments.json()) print_json(work);
  return check_nodes(work);
}

Result<> remove_stock(const Arguments& arguments) {
  if (!arguments.has("MODEL")) return bad_input("no model is named", "write `sparkd model rm ORG/NAME`");
  return clear_away(arguments, request_of(arguments, Order::REMOVE, false));
}

Result<> prune(const Arguments& arguments, bool images) {
  v1::StockRequest request = request_of(arguments, Order::PRUNE, images);
  constexpr uint32_t kUsualSeconds = 30 * 24 * 3600;
  if (arguments.text("--older-than") != "0")
    request.mutable_order()->set_unused_seconds(TRY(arguments.seconds("--older-than", kUsualSeconds)));
  request.set_forget_history(arguments.has("--history"));
  return clear_away(arguments, request);
}

Parameter node_option() {
  return {"--node", "NAME", "Only on this node; repeatable"};
}

Parameter dry_run_flag() {
  return {"--dry-run", "", "Only show what would go"};
}

std::vector<Parameter> with_prune_options(std::vector<Parameter> parameters) {
  parameters.insert(parameters.end(), {{"--history", "", "Also what only earlier revisions need"},
                                       node_option(),
                                       dry_run_flag(),
                                       {"--yes,-y", "", "Do not ask"},
                                       json_flag()});
  return parameters;
}

}  // namespace

Verb model_verb() {
  const Parameter models{"MODEL", "", "ORG/NAME, or the path of a copied folder", Parameter::Count::kMany};
  Verb verb{"model", "Look after the nodes' models and compile caches"};
  verb.verbs = {
      {"list",
       "Show what is where, and when it was last used",
       {models, node_option(), json_flag()},
       [](const Arguments& it) { return list_stock(it, false); }},
      {"verify", "Read every file, and compare it with its hash", {models, node_option(), json_flag()}, verify},
      {"rm",
       "Delete models that are not in use",
       {models,
        node_option(),
        dry_run_flag(),
        {"--yes,-y", "", "Do not ask, even if a stopped deployment needs them"},
        json_flag()},
       remove_stock},
      {"prune", "Delete unused models and compile caches, old snapshots and unfinished files",
       with_prune_options({{"--older-than", "TIME", "How long unused, such as 7d or 0 (default: 30d)"}}),
       [](const Arguments& it) { return prune(it, false); },
       "It keeps what any deployment names, even a stopped one, and models that sparkd has never used."}};
  return verb;
}

Verb image_verb() {
  Verb verb{"image", "Look after the nodes' images"};
  verb.verbs = {{"list",
                 "Show what is where, and what needs it",
                 {node_option(), json_flag()},
                 [](const Arguments& it) { return list_stock(it, true); }},
                {"prune", "Delete the images that only sparkd keeps, and that no revision needs",
                 with_prune_options({}), [](const Arguments& it) { return prune(it, true); },
                 "An image that has a tag of yours, or a container, stays."}};
  return verb;
}

}  // namespace sparkd::cli
