#include <fstream>

#include "agent/host/gpus.h"
#include "agent/host/host_stats.h"
#include "agent/host/links.h"
#include "agent/host/xids.h"
#include "tests/support/spark_tree.h"

namespace sparkd::test {
namespace {

using namespace agent;
using namespace std::chrono_literals;
using ::testing::Pair;

std::map<std::string, double> by_name(const google::protobuf::RepeatedPtrField<v1::Amount>& amounts) {
  std::map<std::string, double> values;
  for (const v1::Amount& amount : amounts) values[amount.name()] = amount.value();
  return values;
}

TEST(SoftRoce, ItsDeviceHasItsCounters) {
  const TempFolder root;
  root.write("sys/class/infiniband/rxe0/parent", "eth1\n");
  root.write("sys/class/infiniband/rxe0/ports/1/hw_counters/retry_exceeded_err", "3\n");
  const std::vector<v1::LinkSample> links = LinkReader(root.path()).read({}, {});
  ASSERT_EQ(links.size(), 1);
  EXPECT_EQ(links[0].interface() + " " + links[0].rdma_device(), "eth1 rxe0");
  EXPECT_THAT(by_name(links[0].errors()), ElementsAre(Pair("retry_exceeded_err", 3)));
}

TEST(Host, ReadsProcAndSys) {
  const TempFolder root;
  root.write("proc/meminfo", "MemTotal: 8 kB\nSwapCached: 1 kB\nCached: 2 kB\nSwapTotal: 0 kB\nMemFree: x kB\n");
  root.write("proc/stat", "cpu  100 0 100 800 0 0 0 0 7 7\ncpu0 1\ncpu1 1\nbtime 1700000000\n");
  root.write("proc/pressure/memory", "some avg10=0.00 total=1500000\nfull avg10=0.00 total=500000\n");
  root.write("proc/diskstats",
             "259 0 nvme0n1 1 0 4 0 1 0 8 0\n259 1 nvme0n1p1 1 0 4 0 1 0 8 0\n7 0 loop0 1 0 4 0 1 0 8 0\n");
  root.write("sys/class/hwmon/hwmon3/name", "mlx5\n");
  root.write("sys/class/hwmon/hwmon3/temp1_input", "45500\n");
  root.write("sys/class/hwmon/hwmon3/temp2_input", "");
  std::filesystem::create_directory_symlink("../0000:01:00.1", root / "sys/class/hwmon/hwmon3/device");

  const v1::Health memory = read_memory(root.path());
  EXPECT_EQ(memory.memory_cached_bytes(), 2048);
  EXPECT_TRUE(memory.has_swap_total_bytes());
  EXPECT_FALSE(memory.has_memory_free_bytes());
  const v1::HostSample first = read_host(root.path(), {});
  EXPECT_EQ(first.cpus(), 2);
  EXPECT_EQ(by_name(first.cpu_seconds()).at("idle"), 8);
  EXPECT_FALSE(first.has_cpu_busy_ratio());
  EXPECT_EQ(first.boot_unix_seconds(), 1700000000);
  EXPECT_THAT(by_name(first.full_stalled_seconds()), ElementsAre(Pair("memory", 0.5)));
  EXPECT_THAT(by_name(first.disk_written_bytes()), ElementsAre(Pair("nvme0n1", 4096)));
  const auto temperatures = read_temperatures(root.path()).temperatures();
  ASSERT_EQ(temperatures.size(), 1);
  EXPECT_EQ(temperatures[0].sensor(), "0000:01:00.1/temp1");
  EXPECT_EQ(temperatures[0].celsius(), 45.5);
  root.write("proc/stat", "cpu  200 0 100 1000 100 0 0 0 7 7\n");
  EXPECT_EQ(read_host(root.path(), first).cpu_busy_ratio(), 0.25);
}

TEST(Host, WhatIsMissingIsNotZero) {
  const TempFolder root;
  EXPECT_EQ(read_memory(root.path()).ByteSizeLong() + read_host(root.path(), {}).ByteSizeLong(), 0);
}

TEST(Host, AFolderThatIsNotThereYetHasItsParentsFilesystem) {
  const TempFolder root;
  const v1::FilesystemSample sample = read_filesystem(root / "not/yet").value();
  EXPECT_EQ(sample.size_bytes(), std::filesystem::space(root.path()).capacity);
  EXPECT_THAT(std::filesystem::canonical(root.path()).native(), ::testing::StartsWith(sample.mount_point()));
}

class Links : public ::testing::Test {
 protected:
  Links() { root.cable(1, 177); }

  void set(const std::string& file, const std::string& text) const {
    root.write("sys/class/infiniband/rocep1s0f1/ports/1/" + file, text + "\n");
  }

  std::map<std::string, v1::LinkSample> read() {
    std::map<std::string, v1::LinkSample> links;
    for (const v1::LinkSample& it : reader.read({"enP7s7", "lo", "gone0"}, now += 2s)) links[it.interface()] = it;
    return links;
  }
  v1::LinkSample cabled() { return read().at("enp1s0f1np1"); }

  SparkTree root{11};
  LinkReader reader{root.path()};
  LinkReader::Clock::time_point now;
};

TEST_F(Links, APortWithNoCableHasNoRate) {
  const auto links = read();
  EXPECT_EQ(links.size(), 5);
  EXPECT_EQ(links.at("enp1s0f1np1").speed_bytes_per_second(), 25e9);
  EXPECT_EQ(links.at("enp1s0f1np1").mtu_bytes(), 9000);
  EXPECT_FALSE(links.at("enp1s0f0np0").up());
  EXPECT_FALSE(links.at("enp1s0f0np0").has_speed_bytes_per_second());
}

TEST_F(Links, DataCountsInWordsAndErrorsWrap) {
  set("counters/port_xmit_data", "100");
  set("counters/symbol_error", "N/A (no PMA)");
  set("hw_counters/out_of_sequence", "4294967290");
  EXPECT_FALSE(cabled().has_sent_bytes_per_second());
  set("counters/port_xmit_data", "600");
  set("hw_counters/out_of_sequence", "4");
  const v1::LinkSample link = cabled();
  EXPECT_EQ(link.rdma_sent_bytes(), 2400);
  EXPECT_EQ(link.sent_bytes_per_second(), 1000);
  EXPECT_THAT(by_name(link.errors()), ElementsAre(Pair("out_of_sequence", 4294967300)));
}

TEST_F(Links, ADeviceThatComesBackCountsFromTheStart) {
  set("hw_counters/out_of_sequence", "4294967290");
  read();
  std::filesystem::rename(root / "sys/class/infiniband", root / "away");
  EXPECT_EQ(read().size(), 1);
  std::filesystem::rename(root / "away", root / "sys/class/infiniband");
  set("hw_counters/out_of_sequence", "4");
  EXPECT_EQ(by_name(cabled().errors()).at("out_of_sequence"), 4);

  set("hw_counters/out_of_sequence", "4294967290");
  read();
  root.write("sys/class/net/enp1s0f1np1/ifindex", "99\n");  // It was away between two samples.
  set("hw_counters/out_of_sequence", "4");
  EXPECT_EQ(by_name(cabled().errors()).at("out_of_sequence"), 4);
}

TEST(Xids, CountsTheKernelsLinesOnce) {
  const TempFolder root;
  XidReader reader(root.path());
  EXPECT_FALSE(reader.read());
  const Path log =
      root.write("dev/kmsg",
                 "4,1,5,-;NVRM: Xid (PCI:000f:01:00): 13, Graphics SM Warp Exception\n SUBSYSTEM=pci\n"
                 "12,2,6,-;NVRM: Xid (PCI:000f:01:00): 79, from a program\n4,3,7,-;NVRM: Xid (PCI:000f:01:00): 1");
  EXPECT_EQ(reader.read().value().count(), 1);
  std::ofstream(log, std::ios::app) << "19, pid=7, \xff Timeout\n";
  const v1::XidSample sample = reader.read().value();
  EXPECT_EQ(sample.count(), 2);
  EXPECT_EQ(sample.last_code(), 119);
  EXPECT_EQ(sample.last_line(), R"(NVRM: Xid (PCI:000f:01:00): 119, pid=7, \xff Timeout)");
  std::ofstream(log, std::ios::app) << "4,4,8,-;NVRM: Xid (PCI:000f:01:00): 45, Preemptive cleanup\n";
  EXPECT_EQ(reader.read().value().fatal_line(), sample.last_line());
  std::ofstream(log, std::ios::app) << "6,5,9,-;mlx5_core 0000:01:00.0: mlx5_pci_slot_reset Device state = 2\n";
  EXPECT_THAT(reader.read().value().pcie_error(), HasSubstr("mlx5_pci_slot_reset"));
}

TEST(GpuMemory, BelongsToTheRankThatAProcessDescendsFrom) {
  const std::vector<GpuProcess> processes{{{12, 11, 10}, 5}, {{13, 10}, 6}, {{21, 20}, std::nullopt}, {{22, 20}, 1}};
  EXPECT_EQ(gpu_memory_of(10, processes), 11);
  EXPECT_EQ(gpu_memory_of(20, processes), std::nullopt);
  EXPECT_EQ(gpu_memory_of(30, processes), std::nullopt);
}

}  // namespace
}  // namespace sparkd::test
