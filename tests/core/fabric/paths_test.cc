#include "core/fabric/paths.h"

#include "tests/support/results.h"

namespace sparkd::test {
namespace {

using namespace core;

TEST(TransferPaths, SparksUseBothTwinsAndFallBackOnTheirAddresses) {
  std::map<std::string, v1::Inventory> nodes;
  for (const Host& host : ideal_sparks(2)) nodes[host.name] = host.inventory;
  const std::vector<TransferPath> ways = find_transfer_paths(nodes, "spark-1", "spark-2");
  ASSERT_EQ(ways.size(), 3);
  EXPECT_THAT((std::vector{ways[0].kind, ways[1].kind, ways[2].kind}),
              ElementsAre(v1::Route::FABRIC, v1::Route::FABRIC, v1::Route::ADDRESS));
  EXPECT_NE(ways[0].hops.at(0).address, ways[1].hops.at(0).address);
  for (v1::Interface& interface : *nodes["spark-1"].mutable_interfaces()) interface.clear_rdma_device();
  EXPECT_GT(find_transfer_paths(nodes, "spark-1", "spark-2").front().kind, v1::Route::RELAYED);
}

}  // namespace
}  // namespace sparkd::test
