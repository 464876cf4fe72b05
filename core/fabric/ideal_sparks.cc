#include "core/fabric/network.h"

namespace sparkd::core {
namespace {

v1::Interface& add_interface(v1::Inventory& inventory, const std::string& name, const std::string& ip) {
  v1::Interface& interface = *inventory.add_interfaces();
  interface.set_name(name);
  interface.set_up(true);
  v1::Address& address = *interface.add_addresses();
  address.set_ip(ip);
  address.set_prefix_length(24);
  return interface;
}

void add_twin(v1::Inventory& inventory, const std::string& slot, const std::string& pci, const std::string& ip) {
  v1::Interface& twin = add_interface(inventory, fmt::format("en{}np0", slot), ip);
  twin.set_mtu(9000);
  twin.set_speed_mbps(200'000);
  twin.set_rdma_device("roce" + slot);
  twin.set_rdma_active(true);
  twin.set_pci_address(pci);
}

}  // namespace

Hosts ideal_sparks(size_t count) {
  Hosts hosts(count);
  for (size_t number = 1; number <= count; ++number) {
    hosts[number - 1].name = fmt::format("spark-{}", number);
    v1::Inventory& inventory = hosts[number - 1].inventory;
    inventory.set_address(fmt::format("192.0.2.{}", number));
    inventory.set_gpus(1);
    inventory.set_can_filter(true);
    inventory.set_gpu_model("NVIDIA GB10");
    add_interface(inventory, "enP7s7", inventory.address());
    add_twin(inventory, "p1s0f0", "0000:01:00.0", fmt::format("192.168.100.{}", number));
    add_twin(inventory, "P2p1s0f0", "0002:01:00.0", fmt::format("192.168.101.{}", number));
    for (const char* file : {"rdma_cm", "uverbs0", "uverbs1", "uverbs2", "uverbs3"}) {
      inventory.add_rdma_device_files(fmt::format("/dev/infiniband/{}", file));
    }
  }
  return hosts;
}

}  // namespace sparkd::core
