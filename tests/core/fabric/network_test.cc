#include "core/fabric/network.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

struct Nic {
  std::string name;
  std::string ip;
  uint32_t speed = 1000;
  uint32_t mtu = 1500;
};

// The first interface holds the node's address.
Host host(const std::string& name, const std::vector<Nic>& nics) {
  Host result{name};
  result.inventory.set_address(nics.front().ip);
  for (const Nic& nic : nics) {
    v1::Interface& interface = *result.inventory.add_interfaces();
    interface.set_name(nic.name);
    interface.set_up(true);
    interface.set_speed_mbps(nic.speed);
    interface.set_mtu(nic.mtu);
    interface.add_addresses()->set_ip(nic.ip);
    interface.mutable_addresses(0)->set_prefix_length(24);
  }
  return result;
}

TEST(Network, PlainEthernetUsesTheFastestSharedSubnetUnderEachNodesOwnName) {
  Network network = must(derive_network({host("a", {{"eth0", "192.0.2.1"}, {"fast", "198.51.100.1", 10000}}),
                                         host("b", {{"eno1", "192.0.2.2"}, {"quick", "198.51.100.2", 10000}})}));
  EXPECT_EQ(network.ranks[0].env["GLOO_SOCKET_IFNAME"], "fast");
  EXPECT_EQ(network.ranks[1].env["NCCL_SOCKET_IFNAME"], "quick");
  EXPECT_EQ(network.ranks[1].env["VLLM_HOST_IP"], "198.51.100.2");
  EXPECT_FALSE(network.ranks[0].env.contains("NCCL_IB_HCA"));
  EXPECT_FALSE(network.ranks[0].env.contains("NCCL_NET"));
  EXPECT_THAT(network.warnings, IsEmpty());
}

TEST(Network, AnAddressThatBothNodesHaveLeadsNowhere) {
  const Network network = must(derive_network({host("a", {{"eth0", "192.0.2.1"}, {"vm0", "198.51.100.1", 10000}}),
                                               host("b", {{"eth0", "203.0.113.2"}, {"vm0", "198.51.100.1", 10000}})}));
  EXPECT_EQ(network.ranks[0].address, "192.0.2.1");
  EXPECT_EQ(network.ranks[1].address, "203.0.113.2");
}

TEST(Network, LoopbackServesOnlyAgentsOnOneMachine) {
  const Host local = host("a", {{"lo", "127.0.0.1"}, {"eth0", "192.0.2.1"}});
  EXPECT_EQ(must(derive_network({local, local})).description, "TCP over lo");
  EXPECT_THAT(error_of(derive_network({local, host("b", {{"eth0", "203.0.113.2"}})})),
              HasSubstr("a: the nodes share no subnet"));
}

TEST(Network, ATwinWithoutAnAddressIsLeftOutOnEveryNode) {
  std::vector<Host> hosts = ideal_sparks(2);
  hosts[1].inventory.mutable_interfaces(2)->clear_addresses();
  Network network = must(derive_network(hosts));
  EXPECT_EQ(network.ranks[0].env["NCCL_IB_HCA"], "rocep1s0f0");
  EXPECT_EQ(network.ranks[1].env["NCCL_IB_HCA"], "rocep1s0f0");
  EXPECT_THAT(network.warnings, ElementsAre(HasSubstr("spark-2: enP2p1s0f0np0 has no IPv4 address")));
}

TEST(Network, FallingBackToTcpAndUnequalMtusAreNeverSilent) {
  std::vector<Host> hosts = ideal_sparks(2);
  hosts[1].inventory.mutable_interfaces(1)->set_mtu(1500);
  hosts[1].inventory.mutable_interfaces(2)->set_mtu(1500);
  EXPECT_THAT(must(derive_network(hosts)).warnings,
              ElementsAre(HasSubstr("enp1s0f0np0 has MTU 9000"), HasSubstr("enP2p1s0f0np0 has MTU 9000")));
  hosts[1].inventory.mutable_interfaces()->DeleteSubrange(1, 2);
  const Network network = must(derive_network(hosts));
  EXPECT_EQ(network.description, "TCP over enP7s7");
  EXPECT_THAT(network.warnings, ElementsAre(HasSubstr("NCCL uses TCP")));
}

}  // namespace
}  // namespace sparkd::test
