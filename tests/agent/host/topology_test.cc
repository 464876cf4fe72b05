// From the sysfs of each layout to the ranks' order and settings.
#include "core/fabric/topology.h"

#include "core/fabric/arrangement.h"
#include "core/fabric/drawing.h"
#include "tests/support/plans.h"
#include "tests/support/spark_tree.h"

namespace sparkd::test {
namespace {

using namespace core;

constexpr const char* kAllFour = "rocep1s0f0,rocep1s0f1,roceP2p1s0f0,roceP2p1s0f1";

Result<v1::Plan> plan_on(const Hosts& hosts, const Request& request) {
  return plan_attempt(Request(request).set("tensor_parallel", std::to_string(hosts.size())).launch(), hosts,
                      {"demo", "g", 29501});
}

Request vllm(const std::string& before = "") {
  return Request("container: i\ncommand: " + before + "vllm serve m");
}

TEST(Topology, EachLayoutHasItsName) {
  for (const auto& [layout, count, shape] : {std::tuple("switch", 2, "pair"),
                                             {"two cables", 2, "pair"},
                                             {"switch", 4, "switch"},
                                             {"ring", 3, "mesh"},
                                             {"ring", 4, "ring"},
                                             {"ring", 6, "ring"},
                                             {"none", 3, "ethernet"},
                                             {"mixed", 3, "mixed"},
                                             {"chain", 3, "mixed"},
                                             {"none", 1, "single"}}) {
    EXPECT_EQ(shape_of(Sparks(layout, count).hosts()), shape) << layout << count;
  }
}

TEST(Topology, ASecondCableAddsNoDevice) {
  Network network = must(derive_network(Sparks("two cables", 2).hosts()));
  EXPECT_EQ(network.ranks[1].env["NCCL_IB_HCA"], "rocep1s0f0,roceP2p1s0f0");
  EXPECT_THAT(network.warnings, IsEmpty());
}

TEST(Topology, APairMayBeCabledFromOnePortToTheOther) {
  const Sparks sparks("none", 2);
  sparks[0].cable(0, 100);
  sparks[1].cable(1, 100);
  Network network = must(derive_network(sparks.hosts()));
  EXPECT_EQ(network.ranks[0].env["NCCL_IB_HCA"], "rocep1s0f0,roceP2p1s0f0");
  EXPECT_EQ(network.ranks[1].env["NCCL_IB_HCA"], "rocep1s0f1,roceP2p1s0f1");
  EXPECT_EQ(network.ranks[1].env["GLOO_SOCKET_IFNAME"], "enp1s0f1np1");
}

TEST(Topology, TwinsWhoseSubnetsAreCrossedAreNotPaired) {
  const Sparks sparks("switch", 2);
  for (const int index : {4, 5}) {
    for (const int twin : {0, 1}) sparks[1].set_gid(1, twin, index, 101 - twin);
  }
  Network network = must(derive_network(sparks.hosts()));
  EXPECT_EQ(network.ranks[0].env["NCCL_IB_HCA"], "rocep1s0f1");
  EXPECT_EQ(network.ranks[1].env["NCCL_IB_HCA"], "roceP2p1s0f1");
  EXPECT_THAT(network.warnings, ElementsAre(HasSubstr("half of the link")));
}

TEST(Topology, AMeshUsesEveryDeviceAndMeetsOnTheManagementNetwork) {
  Network network = must(derive_network(Sparks("ring", 3).hosts()));
  Environment& env = network.ranks[2].env;
  EXPECT_EQ(env["NCCL_IB_HCA"], kAllFour);
  EXPECT_EQ(env["NCCL_SOCKET_IFNAME"], "enP7s7");
  EXPECT_EQ(env["VLLM_HOST_IP"], "192.0.2.3");
  EXPECT_EQ(env["NCCL_IB_SUBNET_AWARE_ROUTING"] + env["NCCL_IB_MERGE_NICS"] + env["NCCL_NET_PLUGIN"], "10none");
  EXPECT_FALSE(env.contains("NCCL_ALGO") || env.contains("NCCL_IB_GID_INDEX") ||
               env.contains("NCCL_IB_SUBNET_PREFIX_LEN"));
  EXPECT_THAT(network.warnings, IsEmpty());
}

TEST(Topology, TwoOfAMeshUseOnlyTheirOwnCable) {
  const Hosts all = Sparks("ring", 3).hosts();
  Network network = must(derive_network({all[0], all[2]}));
  EXPECT_EQ(network.ranks[0].env["NCCL_IB_HCA"], "rocep1s0f1,roceP2p1s0f1");
  EXPECT_EQ(network.ranks[1].env["NCCL_IB_HCA"], "rocep1s0f0,roceP2p1s0f0");
  EXPECT_FALSE(network.ranks[0].env.contains("NCCL_IB_SUBNET_AWARE_ROUTING"));
}

TEST(Topology, RanksFollowARingsCables) {
  const Hosts ring = Sparks("ring", 4).hosts();
  const Hosts jumbled{ring[0], ring[2], ring[3], ring[1]};
  EXPECT_TRUE(are_out_of_order(jumbled));
  EXPECT_THAT(rank_order(jumbled), ElementsAre(0, 3, 1, 2));
  EXPECT_FALSE(are_out_of_order({ring[0], ring[3], ring[2], ring[1]}));
  Network network = must(derive_network(ring));
  EXPECT_EQ(network.ranks[0].env["NCCL_ALGO"], "Ring");
  EXPECT_EQ(network.ranks[0].env["NCCL_IB_HCA"], kAllFour);
  EXPECT_THAT(network.warnings, ElementsAre(HasSubstr("patched")));
}

TEST(Topology, AMissingLinkIsRefusedByNameUnlessTcpIsWanted) {
  const Hosts chain = Sparks("chain", 3).hosts();
  EXPECT_THAT(error_of(plan_on(chain, vllm())),
              AllOf(HasSubstr("no RDMA link joins spark-1 and spark-3"), HasSubstr("NCCL_IB_DISABLE=1")));
  for (const Request& request : {vllm().env("NCCL_IB_DISABLE", "1"), vllm("NCCL_NET=Socket ")}) {
    const v1::Plan plan = must(plan_on(chain, request));
    EXPECT_EQ(plan.network(), "TCP over enP7s7");
    EXPECT_FALSE(plan.fabric().fallback());
  }
  const v1::Plan disabled = must(plan_on(chain, vllm().env("NCCL_IB_DISABLE", "1")));
  EXPECT_EQ(environment_of(disabled.ranks(0)).at("NCCL_NET"), "Socket");
  const v1::Plan in_command = must(plan_on(chain, vllm("NCCL_NET=Socket ")));
  EXPECT_FALSE(environment_of(in_command.ranks(0)).contains("NCCL_NET"));
}

TEST(Topology, ANodeWithNoCableMakesTheGroupUseTcpAndSaySo) {
  const v1::Plan plan = must(plan_on(Sparks("mixed", 3).hosts(), vllm()));
  EXPECT_TRUE(plan.fabric().fallback());
  EXPECT_THAT(plan.warnings(), ElementsAre(HasSubstr("no RDMA link joins spark-1 and spark-3, so NCCL uses TCP")));
}

TEST(Topology, AGidIndexThatHasMovedIsWarnedOf) {
  const Hosts pair = Sparks("switch", 2).hosts();
  EXPECT_THAT(must(plan_on(pair, vllm().env("NCCL_IB_GID_INDEX", "3"))).warnings(),
              ElementsAre(HasSubstr("has its IPv4 address at 5")));
  EXPECT_THAT(must(plan_on(pair, vllm().env("NCCL_IB_GID_INDEX", "5"))).warnings(), IsEmpty());
}

TEST(Topology, IsDrawn) {
  v1::ClusterStatus status;
  for (const Host& host : Sparks("ring", 3).hosts()) {
    v1::NodeStatus& node = *status.add_nodes();
    node.set_name(host.name);
    node.set_online(true);
    *node.mutable_inventory() = host.inventory;
  }
  EXPECT_THAT(draw_fabric(status), HasSubstr(R"(Topology: mesh, with 3 nodes online
  ┌─ spark-1 ─── spark-2 ─── spark-3 ─┐
  └───────────────────────────────────┘

A cable, by its addresses only:
  ┌─ spark-1  enp1s0f0np0    192.168.100.1/24   200 Gb/s  MTU 9000  rocep1s0f0
  │           enP2p1s0f0np0  192.168.101.1/24   200 Gb/s  MTU 9000  roceP2p1s0f0
  └─ spark-2  enp1s0f1np1    192.168.100.2/24   200 Gb/s  MTU 9000  rocep1s0f1
)"));
}

}  // namespace
}  // namespace sparkd::test
