#include "core/fabric/rdma.h"

#include "core/fabric/subnets.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

constexpr const char* kRemedy = "check the cable and the addresses with `sparkd fabric`";

std::vector<Rail> rdma_rails(const Hosts& hosts, size_t near, size_t far) {
  std::vector<Rail> rails = rails_between(hosts, near, far);
  std::erase_if(rails, [](const Rail& it) { return !it.rdma; });
  return rails;
}

// Returns the rails between every two hosts or, for a ring, between neighbors.
Result<std::vector<Rail>> rails_of(const Hosts& hosts, bool ring) {
  std::vector<Rail> all;
  for (size_t near = 0; near < hosts.size(); ++near) {
    for (size_t far = near + 1; far < hosts.size(); ++far) {
      if (ring && far != near + 1 && (near != 0 || far != hosts.size() - 1)) continue;
      const std::vector<Rail> rails = rdma_rails(hosts, near, far);
      if (rails.empty())
        return fail(fmt::format("no RDMA link joins {} and {}", hosts[near].name, hosts[far].name), kRemedy);
      all.insert(all.end(), rails.begin(), rails.end());
    }
  }
  return all;
}

std::vector<Rail> both_ways(const std::vector<Rail>& rails) {
  std::vector<Rail> all = rails;
  for (const Rail& rail : rails) all.push_back({rail.far, rail.near, true});
  return all;
}

// Makes NCCL find the device for a peer by its subnet, which no other cable may share.
Result<> route_by_subnet(const Hosts& hosts, RdmaPlan& plan) {
  constexpr uint32_t kDefaultPrefix = 24;
  const std::vector<Rail> all = both_ways(plan.rails);
  uint32_t prefix = 0;
  for (const Rail& rail : all) {
    prefix = std::max(prefix, rail.near.address->prefix_length());
    for (const Rail& other : all) {
      if (other.near.host != rail.near.host || other.far.host == rail.far.host ||
          reach_each_other(other.near, rail.far) ||
          !same_subnet(other.near.address->ip(), rail.far.address->ip(), other.near.address->prefix_length()))
        continue;
      return fail(fmt::format("the link from {} to {} has no subnet of its own: {} is in it too",
                              hosts[rail.near.host].name, hosts[rail.far.host].name, name_of(hosts, other.near)),
                  "run `sparkd fabric setup`");
    }
  }
  plan.env = {{"NCCL_IB_SUBNET_AWARE_ROUTING", "1"}, {"NCCL_NET_PLUGIN", "none"}};
  if (prefix != kDefaultPrefix) plan.env["NCCL_IB_SUBNET_PREFIX_LEN"] = std::to_string(prefix);
  return {};
}

Result<RdmaPlan> plan_mesh(const Hosts& hosts, std::vector<Rail> rails) {
  RdmaPlan plan{"mesh", std::move(rails)};
  TRY(route_by_subnet(hosts, plan));
  plan.env["NCCL_IB_MERGE_NICS"] = "0";
  const auto like_ports = std::ranges::find_if(plan.rails, [](const Rail& it) {
    const std::string& pci = it.near.interface->pci_address();
    return !pci.empty() && pci == it.far.interface->pci_address();
  });
  if (hosts.size() == 3 && like_ports != plan.rails.end()) {
    plan.warnings.push_back(
        fmt::format("{} is cabled to the same port of {}; if NCCL fails, cable each node's first "
                    "port to the next node's second",
                    name_of(hosts, like_ports->near), hosts[like_ports->far.host].name));
  }
  return plan;
}

Result<RdmaPlan> plan_ring(const Hosts& hosts) {
  RdmaPlan plan{"ring"};
  plan.rails = TRY(rails_of(hosts, true));
  TRY(route_by_subnet(hosts, plan));
  plan.env.insert({{"NCCL_ALGO", "Ring"},
                   {"NCCL_IB_MERGE_NICS", "1"},
                   {"NCCL_SKIP_TREE_CONNECT", "1"},
                   {"NCCL_SWITCHLESS_RING_ONLY", "1"}});
  plan.warnings.emplace_back(
      "a ring needs an image whose NCCL is patched to connect neighbours only; with any other, pass -e "
      "NCCL_IB_DISABLE=1");
  return plan;
}

}  // namespace

std::vector<const v1::Interface*> RdmaPlan::interfaces_of(const Hosts& hosts, size_t rank) const {
  std::vector<const v1::Interface*> interfaces = working_interfaces(hosts[rank]);
  std::erase_if(interfaces, [&](const v1::Interface* interface) {
    return std::ranges::none_of(
        rails, [&](const Rail& it) { return it.near.interface == interface || it.far.interface == interface; });
  });
  return interfaces;
}

Result<RdmaPlan> plan_rdma(const Hosts& hosts) {
  RdmaPlan plan{hosts.size() == 2 ? "pair" : "switch"};
  for (const Subnet& subnet : rdma_subnets(hosts)) {
    for (size_t far = 1; far < subnet.size(); ++far) plan.rails.push_back({subnet.front(), subnet[far], true});
  }
  if (!plan.rails.empty()) return plan;
  if (auto rails = rails_of(hosts, false)) return plan_mesh(hosts, *std::move(rails));
  return plan_ring(hosts);
}

bool all_have_rdma_links(const Hosts& hosts) {
  for (size_t near = 0; near < hosts.size(); ++near) {
    bool linked = false;
    for (size_t far = 0; far < hosts.size() && !linked; ++far)
      linked = far != near && !rdma_rails(hosts, near, far).empty();
    if (!linked) return false;
  }
  return true;
}

}  // namespace sparkd::core
