#include "core/fabric/network.h"

#include <limits>

#include "core/fabric/rdma.h"
#include "core/fabric/subnets.h"
#include "core/text/ipv4.h"

namespace sparkd::core {
namespace {

Result<std::string> own_interface(const Hosts& hosts, const Host& host) {
  constexpr const char* kRemedy = "restart its agent with --address and an address that the other nodes can reach";
  const std::string& ip = host.inventory.address();
  // Agents that share one machine have the same addresses, loopback aside.
  const auto shares_machine = [&](const Host& other) { return ips_of(other.inventory) == ips_of(host.inventory); };
  if (is_loopback(ip) && !std::ranges::all_of(hosts, shares_machine))
    return fail("the nodes share no subnet, and this one is known only by its loopback address", kRemedy, host.name);
  for (const v1::Interface& interface : host.inventory.interfaces()) {
    for (const v1::Address& address : interface.addresses()) {
      if (address.ip() == ip || (is_loopback(ip) && is_loopback(address.ip()))) return interface.name();
    }
  }
  return fail(fmt::format("no interface has the node's address {}", ip), kRemedy, host.name);
}

void add_rank(Network& network, const std::string& interface, const std::string& ip) {
  RankNetwork rank{ip, {{"VLLM_HOST_IP", ip}, {"NCCL_IGNORE_CPU_AFFINITY", "1"}}};
  for (const char* name : {"NCCL_SOCKET_IFNAME", "GLOO_SOCKET_IFNAME", "TP_SOCKET_IFNAME", "MN_IF_NAME",
                           "OMPI_MCA_btl_tcp_if_include", "UCX_NET_DEVICES"}) {
    rank.env[name] = interface;
  }
  network.ranks.push_back(std::move(rank));
  network.use.add_ranks()->set_bootstrap_interface(interface);
}

void check_mtu(const Hosts& hosts, const LinkEnd& a, const LinkEnd& b, Network& network) {
  const std::optional<std::string> mismatch = mtu_mismatch(hosts, a, b);
  if (!mismatch) return;
  const std::string warning = *mismatch + ", which breaks large transfers; `sparkd doctor` has the remedy";
  if (!has(network.warnings, warning)) network.warnings.push_back(warning);
}

// NCCL takes each name as a prefix, unless the list starts with `=`.
std::string device_list(const Host& host, const Strings& devices) {
  const auto slips_in = [&](const v1::Interface& other) {
    return !has(devices, other.rdma_device()) &&
           std::ranges::any_of(devices, [&](const std::string& it) { return other.rdma_device().starts_with(it); });
  };
  return (std::ranges::any_of(host.inventory.interfaces(), slips_in) ? "=" : "") + join(devices, ",");
}

void warn_of_idle_twins(const Hosts& hosts, const RdmaPlan& plan, Network& network) {
  Strings unaddressed;
  Strings others;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    const std::vector<const v1::Interface*> used = plan.interfaces_of(hosts, rank);
    for (const v1::Interface* twin : working_interfaces(hosts[rank])) {
      if (std::ranges::none_of(used, [&](const auto* it) { return are_twins(*it, *twin); }) ||
          std::ranges::any_of(used, [&](const auto* it) { return share_pcie_link(*it, *twin); }))
        continue;
      const char* lack = twin->addresses().empty()        ? "has no IPv4 address"
                         : rdma_address(*twin) == nullptr ? "has no usable GID"
                                                          : nullptr;
      (lack != nullptr ? unaddressed : others)
          .push_back(fmt::format("{}: {} {}, so NCCL gets half of the link; run `sparkd fabric setup`",
                                 hosts[rank].name, twin->name(),
                                 lack != nullptr ? lack : "shares no subnet with its like on the others"));
    }
  }
  others.resize(unaddressed.empty() ? std::min<size_t>(others.size(), 1) : 0);
  for (const Strings* warnings : {&unaddressed, &others})
    network.warnings.insert(network.warnings.end(), warnings->begin(), warnings->end());
}

// NCCL_IB_GID_INDEX stays unset: the index differs between devices and moves after link events, and NCCL finds it.
void use_rdma(const Hosts& hosts, const RdmaPlan& plan, Network& network) {
  // A healthy twin gives 10 to 14 GB/s, and one that has been plugged in since the boot about 3.
  constexpr double kMinShare = 0.4;
  double capacity = std::numeric_limits<double>::infinity();
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    Strings devices;
    for (const v1::Interface* interface : plan.interfaces_of(hosts, rank)) {
      devices.push_back(interface->rdma_device());
      network.use.mutable_ranks(static_cast<int>(rank))->add_rdma_interfaces(interface->name());
      capacity = std::min(capacity, capacity_bits_per_second(hosts[rank].inventory, *interface));
    }
    Environment& env = network.ranks[rank].env;
    env.insert(plan.env.begin(), plan.env.end());
    env["NCCL_IB_HCA"] = device_list(hosts[rank], devices);
    env["NCCL_IB_DISABLE"] = "0";
    env["NCCL_NET"] = "IB";  // Fail, rather than fall back to TCP unnoticed.
    if (rank == 0) network.description = "RDMA over " + join(devices, " and ");
  }
  if (plan.shape == "mesh" || plan.shape == "ring") network.description += ", as a " + plan.shape;
  network.use.set_shape(plan.shape);
  network.use.set_rdma(true);
  network.use.set_least_bus_bytes_per_second(kMinShare * capacity / 8);
  network.warnings.insert(network.warnings.end(), plan.warnings.begin(), plan.warnings.end());
  warn_of_idle_twins(hosts, plan, network);
  for (const Rail& rail : plan.rails) check_mtu(hosts, rail.near, rail.far, network);
}

// A Spark counts even without a device, since its ConnectX may leave the PCI bus when it has no cable.
bool has_rdma_device(const Host& host) {
  return is_spark(host.inventory) ||
         std::ranges::any_of(host.inventory.interfaces(), [](const auto& it) { return !it.rdma_device().empty(); });
}

}  // namespace

Result<Network> derive_network(const Hosts& hosts, Transport transport) {
  Network network;
  network.use.set_shape(shape_of(hosts));
  if (hosts.size() == 1) {
    add_rank(network, "lo", "127.0.0.1");
    network.description = "one node";
    return network;
  }
  const Subnet subnet = best_subnet(hosts);
  for (const LinkEnd& end : subnet) {
    add_rank(network, end.interface->name(), end.address->ip());
    check_mtu(hosts, subnet.front(), end, network);
  }
  for (size_t rank = subnet.size(); rank < hosts.size(); ++rank)
    add_rank(network, TRY(own_interface(hosts, hosts[rank])), hosts[rank].inventory.address());

  if (transport != Transport::kSockets) {
    const Result<RdmaPlan> rdma = plan_rdma(hosts);
    if (rdma) {
      use_rdma(hosts, *rdma, network);
      return network;
    }
    const Error& lack = rdma.error();
    if (transport == Transport::kRequireRdma && all_have_rdma_links(hosts))
      return fail(lack.cause,
                  lack.remedy + ", use other nodes, or pass -e NCCL_IB_DISABLE=1 for TCP, which is much slower");
    network.use.set_fallback(std::ranges::all_of(hosts, has_rdma_device));
    if (std::ranges::any_of(hosts, has_rdma_device))
      network.warnings.push_back(
          fmt::format("{}, so NCCL uses TCP, which is much slower; {}", lack.cause, lack.remedy));
  }
  for (RankNetwork& rank : network.ranks) rank.env["NCCL_IB_DISABLE"] = "1";
  network.description = "TCP over " + network.use.ranks(0).bootstrap_interface();
  return network;
}

Strings spanned_nodes(Hosts hosts) {
  while (hosts.size() > 2 && !plan_rdma(hosts)) hosts.pop_back();
  Strings names;
  for (const Host& host : hosts) names.push_back(host.name);
  return names;
}

}  // namespace sparkd::core
