#include "agent/host/inventory.h"

#include "agent/host/host_stats.h"
#include "tests/support/spark_tree.h"

namespace sparkd::test {
namespace {

using namespace agent;

TEST(Inventory, FindsTheInterfaceOfASoftRoceDevice) {
  const TempFolder root;
  must(platform::make_folder(root.path() / "sys/class/infiniband/rxe0"));
  must(platform::write_file(root.path() / "sys/class/infiniband/rxe0/parent", "eth1\n"));
  const v1::Inventory inventory = read_inventory(root.path(), {{"eth1", "192.0.2.1", 24, true}}, {});
  EXPECT_EQ(inventory.interfaces(0).rdma_device(), "rxe0");
}

TEST(Inventory, TellsAPortThatIsSwitchedOffFromOneWithNoCable) {
  const SparkTree root(1);
  root.set(0, 0, "flags", "0x1002");
  root.set(1, 0, "flags", "0x1003");
  const v1::Inventory inventory = root.host().inventory;
  EXPECT_TRUE(core::find_interface(inventory, SparkTree::interface(0, 0))->switched_off());
  EXPECT_EQ(std::ranges::count_if(inventory.interfaces(), &v1::Interface::switched_off), 1);
}

TEST(Inventory, ReadsASparksMemory) {
  const SparkTree root(1);
  EXPECT_EQ(read_memory(root.path()).memory_available_bytes(), uint64_t{120000000} * 1024);
}

}  // namespace
}  // namespace sparkd::test
