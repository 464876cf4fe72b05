#include "core/reconcile/placement.h"

#include <algorithm>
#include <tuple>

#include "core/admission/demand.h"
#include "core/admission/node_memory.h"
#include "core/engine/registry.h"
#include "core/fabric/arrangement.h"
#include "core/fabric/paths.h"
#include "core/plan/hub_access.h"
#include "core/plan/planner.h"
#include "core/plan/stored_secrets.h"
#include "core/reconcile/exposure.h"
#include "core/reconcile/profile_wait.h"

namespace sparkd::core {
namespace {

bool has_port(const v1::Group& group, const std::string& node, uint32_t port) {
  const auto& ranks = coming_attempt(group).plan().ranks();
  const auto rank = std::ranges::find(group.nodes(), node) - group.nodes().begin();
  return rank < ranks.size() &&
         std::ranges::count(ranks[static_cast<int>(rank)].spec().ports(), port, &v1::Port::number) > 0;
}

// The name of the workload that has the port on the node, or nothing. Another comes before `own`.
std::string port_holder(const Cluster& cluster, const std::string& own, const std::string& node, uint32_t port) {
  // A deployment that a profile displaces keeps its ports until then, and so can be restarted.
  const auto holds = [&](const v1::Group& it) {
    return wants(it, node) && has_port(it, node, port) && !has(coming_attempt(it).displaces(), own);
  };
  std::string holder;
  for (const auto& [name, workload] : cluster.workloads) {
    if (std::ranges::none_of(workload.groups(), holds)) continue;
    if (name != own) return name;
    holder = name;
  }
  return holder;
}

bool taken_by_another(const Cluster& cluster, const std::string& own, const std::string& node, uint32_t port) {
  const std::string holder = port_holder(cluster, own, node, port);
  return !holder.empty() && holder != own;
}

// A deployment that loads on demand will want its port again.
bool is_spoken_for(const Cluster& cluster, const std::string& own, const std::string& node, uint32_t port) {
  return taken_by_another(cluster, own, node, port) || std::ranges::any_of(cluster.workloads, [&](const auto& it) {
           const v1::Group* target = find_group(it.second, v1::Group::TARGET);
           return it.first != own && it.second.serving().on_demand() && target != nullptr &&
                  has_port(*target, node, port);
         });
}

// Returns for each rank an address at which the head reaches the node and the LAN does not, or "" if there is none.
Strings private_addresses(const Cluster& cluster, const v1::Group& group) {
  Strings addresses;
  const auto head = std::ranges::find_if(cluster.nodes, [](const auto& it) { return it.second.head; });
  for (const std::string& id : group.nodes()) {
    std::string& address = addresses.emplace_back(cluster.node(id).head ? "127.0.0.1" : "");
    if (!address.empty() || head == cluster.nodes.end()) continue;
    const TransferPath way =
        find_transfer_paths({{head->first, head->second.report.inventory()}, {id, cluster.node(id).report.inventory()}},
                            head->first, id)
            .front();
    if (way.kind == v1::Route::FABRIC) address = way.hops.front().address;
  }
  return addresses;
}

Strings picked(const Strings& ids, const std::vector<size_t>& indices) {
  Strings chosen;
  for (const size_t index : indices) chosen.push_back(ids[index]);
  return chosen;
}

const char* asker(const v1::Launch& launch) {
  return launch.has_job() ? "the job" : "the recipe";
}
const char* size_flag(const v1::Launch& launch) {
  return launch.has_job() ? "--nodes" : "--tp";
}

// A longer list than the launch needs is cut, as the other tools cut their lists of hosts.
Result<Strings> pinned_nodes(const Cluster& cluster, const v1::Launch& launch) {
  if (static_cast<uint32_t>(launch.pinned_nodes_size()) < launch.node_count()) {
    return bad_input(fmt::format("{} named, but {} needs {}", count_of(launch.pinned_nodes_size(), "node"),
                                 asker(launch), launch.node_count()),
                     fmt::format("give --node once for each rank, or change {}", size_flag(launch)), "--node");
  }
  Strings ids;
  for (const std::string& name : launch.pinned_nodes()) {
    const std::string id = TRY(at("--node", find_node(cluster, name)));
    if (has(ids, id)) return bad_input(name + " is named twice", "each rank needs a node of its own", "--node");
    if (cluster.node(id).node.drained() && ids.size() < launch.node_count())
      return fail(name + " is drained", fmt::format("run `sparkd node drain --undo {}`, or name another", name),
                  "--node");
    ids.push_back(id);
  }
  ids.resize(launch.node_count());
  const Hosts hosts = cluster.hosts(ids);
  return are_out_of_order(hosts) ? picked(ids, rank_order(hosts)) : ids;
}

Failure too_few_nodes(const Cluster& cluster, const v1::Launch& launch, size_t online) {
  Strings offline;
  Strings drained;
  for (const auto& [id, view] : cluster.nodes) {
    if (view.node.drained() || !view.online) (view.node.drained() ? drained : offline).push_back(view.node.name());
  }
  std::string remedy = offline.empty() ? "add a node (`sparkd token` here, `sudo sparkd join TOKEN` there)"
                                       : fmt::format("start the agent on {}", join(offline, " or "));
  if (!drained.empty()) remedy = fmt::format("run `sparkd node drain --undo {}`", drained.front());
  if (online > 0) remedy += fmt::format(", or pass {} {}", size_flag(launch), online);
  return fail(
      fmt::format("too few nodes: {} needs {}, and {} online{}", asker(launch), count_of(launch.node_count(), "node"),
                  online == 1 ? "only 1 is" : fmt::format("{} are", online), drained.empty() ? "" : " and not drained"),
      remedy);
}

bool lacks_memory(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                  const std::string& id) {
  const std::optional<NodeMemory> room = node_memory(cluster, id, workload, launch.supervision());
  const Result<const Engine*> engine = find_engine(launch.engine());
  if (!room || !engine) return false;
  const Result<Command> command = (*engine)->parse(launch.command());
  const uint64_t claim = command ? reserved_memory(cluster.node(id), demand_of(**engine, launch, *command), true) : 0;
  return claim + room->floor > room->available || claim + room->reserved_by_others > room->total;
}

// Prefers the nodes where the workload ran before, so that its endpoint and caches stay; then those where its memory
// fits; then, for a single rank, the head, unless its port is taken there; then the least used; then the head. Nodes
// that share cables go before all that, so long as the memory fits.
Result<Strings> choose_nodes(const Cluster& cluster, const std::string& workload, const v1::Launch& launch) {
  if (!launch.pinned_nodes().empty()) return pinned_nodes(cluster, launch);
  const v1::Group* previous = find_group(cluster.workload(workload), v1::Group::TARGET);
  const auto order = [&](const std::string& id) {
    ptrdiff_t previous_rank = std::numeric_limits<ptrdiff_t>::max();
    if (previous != nullptr && has(previous->nodes(), id)) {
      previous_rank = std::ranges::find(previous->nodes(), id) - previous->nodes().begin();
    }
    ptrdiff_t load = 0;
    for (const auto& [name, other] : cluster.workloads) {
      if (name != workload)
        load += std::ranges::count_if(other.groups(), [&](const v1::Group& it) { return wants(it, id); });
    }
    const bool blocked =
        launch.node_count() == 1 && !launch.has_job() && is_spoken_for(cluster, workload, id, launch.port());
    const bool preferred = launch.node_count() == 1 && cluster.node(id).head;
    return std::tuple(previous_rank, lacks_memory(cluster, workload, launch, id), blocked, !preferred, load,
                      !cluster.node(id).head, cluster.node(id).node.name());
  };
  Strings ids;
  for (const auto& [id, view] : cluster.nodes) {
    if (view.online && !view.node.drained()) ids.push_back(id);
  }
  if (ids.size() < launch.node_count()) return too_few_nodes(cluster, launch, ids.size());
  std::map<std::string, decltype(order(""))> orders;
  for (const std::string& id : ids) orders[id] = order(id);
  std::ranges::sort(ids, {}, [&](const std::string& id) { return orders.at(id); });
  Strings roomy = ids;
  std::erase_if(roomy, [&](const std::string& id) { return std::get<1>(orders.at(id)); });
  if (launch.node_count() > 1 && ids.size() > launch.node_count()) {
    const Strings& candidates = roomy.size() >= launch.node_count() ? roomy : ids;
    if (const auto cabled = choose_cabled(cluster.hosts(candidates), launch.node_count()); !cabled.empty())
      ids = picked(candidates, cabled);
  }
  ids.resize(launch.node_count());
  // The head serves the endpoint whenever it takes part in a new deployment.
  if (previous == nullptr)
    std::ranges::stable_partition(ids, [&](const std::string& id) { return cluster.node(id).head; });
  return picked(ids, rank_order(cluster.hosts(ids)));
}

// A node that has not run the revision before gets the image of one that has.
void pin_images(const v1::Launch& launch, const v1::Group& group, v1::Plan& plan) {
  const std::map<std::string, v1::ImagePin> pins(group.outcome().images().begin(), group.outcome().images().end());
  for (int rank = 0; rank < plan.ranks_size() && !pins.empty(); ++rank) {
    const auto own = pins.find(group.nodes(rank));
    if (own == pins.end() && !launch.node_images().empty()) continue;
    *plan.mutable_ranks(rank)->mutable_spec()->mutable_pinned_image() =
        (own != pins.end() ? own : pins.begin())->second;
  }
}

Result<v1::Plan> plan_ranks(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                            const v1::Group& group, const AttemptInputs& inputs) {
  for (const std::string& id : group.nodes()) {
    const NodeView& view = cluster.node(id);
    if (!view.online)
      return fail("the node is offline", "start its agent, or run the recipe again on other nodes", view.node.name());
    if (view.outdated &&
        (launch.job().has_image() || (launch.engine() == trtllm().traits.id && group.nodes_size() > 1)))
      return fail("the node's agent is too old for this", "upgrade sparkd there", view.node.name());
  }
  uint32_t master_port = first_master_port(launch);
  const std::vector<uint32_t> offsets = rendezvous_ports(launch);
  const auto is_taken = [&](uint32_t offset) {
    return master_port + offset == launch.port() || std::ranges::any_of(group.nodes(), [&](const std::string& node) {
             return taken_by_another(cluster, inputs.beside ? "" : workload, node, master_port + offset);
           });
  };
  while (launch.master_port() == 0 && std::ranges::any_of(offsets, is_taken)) ++master_port;
  TRY(check_demanded_secrets(launch, inputs.secrets));
  const Hosts hosts = cluster.hosts(group.nodes());
  Strings mirrors{cluster.settings.hub_mirror()};
  for (const Host& host : hosts) mirrors.push_back(host.inventory.hub_endpoint());
  const bool foreign = names_foreign_hub(launch, mirrors);
  const Environment secrets = foreign ? without_hub_tokens(inputs.secrets) : inputs.secrets;
  const v1::Launch exact = with_secrets(with_hub(launch, cluster.settings.hub_mirror(), foreign), secrets);
  const PlanContext context{workload,
                            group.id(),
                            master_port,
                            inputs.token,
                            inputs.falls_back,
                            private_addresses(cluster, group),
                            is_closed(cluster, group.outcome().serving()),
                            group.outcome().model_commit()};
  v1::Plan plan = TRY(plan_attempt(exact, hosts, context));
  plan.set_foreign_hub(foreign);
  if (!foreign) name_trusted_hubs(mirrors, plan);
  if (secrets != inputs.secrets)
    plan.add_warnings(
        "HF_TOKEN is withheld, since HF_ENDPOINT names another server than the Hub; if that is your mirror, run "
        "`sparkd config set hub_mirror URL`");
  pin_images(launch, group, plan);
  for (const std::string& warning : missing_secrets(launch, inputs.secrets)) plan.add_warnings(warning);
  return plan;
}

}  // namespace

Result<v1::Plan> plan_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                            const v1::Group& group, const AttemptInputs& inputs) {
  v1::Plan plan = TRY(plan_ranks(cluster, workload, launch, group, inputs));
  for (int rank = 0; rank < plan.ranks_size(); ++rank) {
    if (group.outcome().serving().selftest() || group.outcome().serving().hidden())
      plan.mutable_ranks(rank)->mutable_spec()->set_job(true);
    for (v1::Port& port : *plan.mutable_ranks(rank)->mutable_spec()->mutable_ports()) {
      const std::string holder = port_holder(cluster, workload, group.nodes(rank), port.number());
      if (!holder.empty() && holder != workload) {
        return fail(fmt::format("port {}, needed for {}, is in use by the deployment {}", port.number(), port.purpose(),
                                holder),
                    fmt::format("{}, or run `sparkd stop {}`", port.remedy(), holder),
                    cluster.node(group.nodes(rank)).node.name());
      }
      port.set_inherited(!holder.empty());
    }
  }
  return plan;
}

Result<v1::Group> place_group(const Cluster& cluster, const std::string& workload, const v1::Launch& launch,
                              const AttemptInputs& inputs, const v1::Outcome& earlier) {
  v1::Group group;
  group.set_id(inputs.group_id);
  *group.mutable_outcome() = earlier;
  if (inputs.serving) *group.mutable_outcome()->mutable_serving() = *inputs.serving;
  for (const std::string& id : TRY(choose_nodes(cluster, workload, launch))) group.add_nodes(id);
  v1::Plan plan = TRY(plan_group(cluster, workload, launch, group, inputs));
  *group.mutable_attempt()->mutable_plan() = std::move(plan);
  return group;
}

Result<v1::Group> place_trial(const Cluster& cluster, const std::string& workload, const std::string& name,
                              const v1::Launch& launch, const AttemptInputs& inputs) {
  v1::Group group;
  group.set_id(inputs.group_id);
  for (const std::string& id : TRY(choose_nodes(cluster, workload, launch))) group.add_nodes(id);
  v1::Plan plan = TRY(plan_ranks(cluster, name, launch, group, inputs));
  plan.mutable_supervision()->set_max_restarts(0);
  for (v1::RankPlan& rank : *plan.mutable_ranks()) {
    rank.mutable_spec()->clear_ports();
    rank.mutable_spec()->set_job(true);
  }
  *group.mutable_attempt()->mutable_plan() = std::move(plan);
  if (inputs.serving) *group.mutable_outcome()->mutable_serving() = *inputs.serving;
  return group;
}

std::optional<uint32_t> choose_other_port(const Cluster& cluster, const std::string& workload,
                                          const v1::Launch& launch) {
  const Strings nodes = choose_nodes(cluster, workload, launch).value_or(Strings());
  const auto taken = [&](uint32_t port) {
    return !nodes.empty() && is_spoken_for(cluster, workload, nodes.front(), port);
  };
  if (!taken(launch.port())) return std::nullopt;
  uint32_t port = launch.port();
  while (taken(port)) ++port;
  return port <= kMaxPort ? std::optional(port) : std::nullopt;
}

std::optional<uint32_t> choose_spare_port(const Cluster& cluster, const std::string& workload,
                                          const v1::Launch& launch) {
  // Other programs' ports are not known here. So these are seldom used, and an update that has failed gets the next.
  constexpr uint32_t kFirstSpare = 28433;
  constexpr uint32_t kSpares = 1000;
  uint32_t first = kFirstSpare;
  if (const v1::Group* rejected = find_group(cluster.workloads.at(workload), v1::Group::REJECTED)) {
    for (const v1::Port& port : rejected->attempt().plan().ranks(0).spec().ports()) {
      if (port.number() >= first && port.number() < kFirstSpare + kSpares) first = port.number() + 1;
    }
  }
  const Strings nodes = choose_nodes(cluster, workload, launch).value_or(Strings());
  for (uint32_t port = first; port <= kMaxPort; ++port) {
    if (std::ranges::none_of(nodes, [&](const std::string& it) { return is_spoken_for(cluster, "", it, port); }))
      return port;
  }
  return std::nullopt;
}

bool is_port_held(const Cluster& cluster, const std::string& node, uint32_t port) {
  return is_spoken_for(cluster, "", node, port);
}

Result<std::string> find_node(const Cluster& cluster, const std::string& name) {
  auto found = std::ranges::find(cluster.nodes, name, [](const auto& it) { return it.second.node.name(); });
  if (found == cluster.nodes.end()) {
    found = std::ranges::find_if(cluster.nodes, [&](const auto& it) {
      const NodeView& view = it.second;
      return has_name({view.node.name(), view.report.inventory()}, name) ||
             (view.head && (name == "localhost" || name == "127.0.0.1"));
    });
  }
  if (found != cluster.nodes.end() && !name.empty()) return found->first;
  Strings known;
  for (const auto& [id, view] : cluster.nodes) known.push_back(view.node.name());
  return bad_input(fmt::format("there is no node `{}`{}", name, did_you_mean(name, known)),
                   fmt::format("give a name or an address from `sparkd status`{}",
                               to_integer(name) ? "; --tp sets the number of a deployment's nodes" : ""));
}

v1::Inventory typical_node(const Cluster& cluster) {
  const auto best = std::ranges::max_element(
      cluster.nodes, {}, [](const auto& it) { return std::pair(it.second.online, it.second.head); });
  if (best == cluster.nodes.end()) return {};
  v1::Inventory node = best->second.report.inventory();
  node.set_memory_bytes(best->second.report.health().memory_total_bytes());
  return node;
}

}  // namespace sparkd::core
