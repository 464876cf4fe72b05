#pragma once

#include <string>
#include <vector>

#include "core/text/text.h"
#include "sparkd/v1/model.pb.h"

// A node's name and inventory, and facts about its network interfaces. "Twins" are the two interfaces that a Spark has
// for each ConnectX port. Pure; any thread.
namespace sparkd::core {

// A node as the planner sees it.
struct Host {
  std::string name;
  v1::Inventory inventory;
};
using Hosts = std::vector<Host>;

Hosts online_hosts(const v1::ClusterStatus& status);

// Returns the IPv4 addresses of all the node's interfaces.
Strings ips_of(const v1::Inventory& node);
// Returns the interface's addresses with their prefix lengths.
Strings cidrs_of(const v1::Interface& interface);
// Returns whether `name` is the node's name or one of its addresses.
bool has_name(const Host& host, std::string_view name);

inline bool is_spark(const v1::Inventory& node) {
  return contains(node.gpu_model(), "GB10");
}

// Returns the interfaces that are up, in PCI order, which is NCCL's.
std::vector<const v1::Interface*> working_interfaces(const Host& host);
const v1::Interface* find_interface(const v1::Inventory& node, std::string_view name);

inline bool is_fabric(const v1::Interface& interface) {
  return interface.fabric() || !interface.rdma_device().empty();
}
// A ConnectX port appears once in each of two PCI domains, at the same bus, device and function.
bool are_twins(const v1::Interface& a, const v1::Interface& b);
// Returns whether two interfaces share the bandwidth of one PCIe link. An unknown PCI address counts as shared.
bool share_pcie_link(const v1::Interface& a, const v1::Interface& b);
// Returns the interface's speed, or half of that for a twin. 0 means that it reports no speed.
double capacity_bits_per_second(const v1::Inventory& node, const v1::Interface& interface);
// Returns the address from which NCCL would use RDMA on the interface, or null.
const v1::Address* rdma_address(const v1::Interface& interface);

// Returns a hash that changes when a node boots, and with any change to a fabric link.
std::string links_key(const Hosts& hosts);

}  // namespace sparkd::core
