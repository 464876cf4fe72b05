#include "core/reconcile/exposure.h"

#include "core/model/probe_port.h"
#include "core/plan/probe.h"
#include "core/text/ipv4.h"

namespace sparkd::core {

bool is_closed(const Cluster& cluster, const v1::Serving& serving) {
  return serving.expose() == v1::Serving::CLUSTER ||
         (serving.expose() == v1::Serving::USUAL && !cluster.settings.expose_lan());
}

std::optional<v1::PortFilter> filter_for(const Cluster& cluster, const v1::Workload& workload, const v1::Group& group,
                                         int rank) {
  const v1::Serving& serving = group.outcome().serving();
  const bool unstated = serving.expose() == v1::Serving::UNFILTERED;
  if (unstated && workload.kind() == v1::Workload::SERVICE) return std::nullopt;
  v1::PortFilter filter;
  filter.mutable_addresses()->Assign(cluster.addresses.begin(), cluster.addresses.end());
  if (unstated || is_closed(cluster, serving)) return filter;
  const v1::RankPlan& plan = group.attempt().plan().ranks(rank);
  std::set<uint32_t> ports(plan.client_ports().begin(), plan.client_ports().end());
  // The plans of 0.1.0 name no client ports.
  if (plan.release().has_probe()) ports.insert(port_of(plan.release().probe()));
  filter.mutable_open_ports()->Assign(ports.begin(), ports.end());
  return filter;
}

const char* exposure_of(const Cluster& cluster, const v1::Group& group, const v1::Launch& launch) {
  if (launch.gateway_only()) return "gateway";
  const v1::Plan& plan = group.attempt().plan();
  const v1::Inventory& node = cluster.node(group.nodes(0)).report.inventory();
  const bool on_own_address = plan.endpoint() == url_of(node.address(), launch.port()) && !is_loopback(node.address());
  const bool hidden = is_loopback(launch.host()) || (plan.bound_narrowly() && !on_own_address);
  const bool filtered = is_closed(cluster, group.outcome().serving()) && (node.can_filter() || node.address().empty());
  return hidden || filtered ? "cluster" : "lan";
}

Strings cluster_addresses(const Cluster& cluster, const Strings& of_head) {
  std::set<std::string> all(of_head.begin(), of_head.end());
  for (const auto& [id, view] : cluster.nodes) {
    const v1::Inventory& node = view.report.inventory();
    const auto& own = view.report.has_inventory() ? node.addresses() : view.node.addresses();
    all.insert(own.begin(), own.end());
    // An agent of 0.1.0 lists only these.
    for (const std::string& ip : ips_of(node)) all.insert(ip);
    all.insert(node.address());
  }
  all.erase("");
  return {all.begin(), all.end()};
}

bool follow_addresses(const Cluster& cluster, v1::Group& group) {
  v1::Plan& plan = *group.mutable_attempt()->mutable_plan();
  bool moved = false;
  for (int rank = 0, served = 0; rank < plan.ranks_size() && served <= plan.other_endpoints_size(); ++rank) {
    if (!plan.ranks(rank).release().has_probe()) continue;
    const v1::Probe& probe = plan.ranks(rank).release().probe();
    std::string& endpoint = served == 0 ? *plan.mutable_endpoint() : *plan.mutable_other_endpoints(served - 1);
    ++served;
    const std::string& address = cluster.node(group.nodes(rank)).report.inventory().address();
    // An engine with one address is probed at that.
    if (endpoint == probe.base_url() || address.empty()) continue;
    const std::string now = url_of(address, port_of(probe));
    if (now != probe.base_url() && std::exchange(endpoint, now) != now) moved = true;
  }
  return moved;
}

}  // namespace sparkd::core
