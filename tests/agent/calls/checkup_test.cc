// From the files of Sparks, healthy or with one fault, to the doctor's findings.
#include "core/doctor/doctor.h"

#include <unistd.h>

#include "agent/calls/checkup.h"
#include "agent/host/host_stats.h"
#include "core/doctor/report.h"
#include "core/fabric/network.h"
#include "core/health/stuck_clock.h"
#include "core/text/sizes.h"
#include "tests/support/spark_tree.h"

namespace sparkd::test {
namespace {

using namespace core;

DoctorInput input_of(const Sparks& sparks) {
  DoctorInput input;
  for (int index = 0; index < sparks.size(); ++index) {
    const Host host = sparks[index].host();
    v1::NodeStatus& node = *input.status.add_nodes();
    node.set_name(host.name);
    node.set_online(true);
    *node.mutable_inventory() = host.inventory;
    *node.mutable_health() = agent::read_memory(sparks[index].path());
    node.mutable_health()->mutable_guard()->set_floor_bytes(kGiB);
    const agent::Owner owner{{.name = "owner", .uid = ::geteuid(), .home = "/home/owner"}, sparks[index] / "cache"};
    input.visits[host.name] = {agent::inspect_host(sparks[index].path(), host.inventory, owner, false)};
  }
  return input;
}

// "id subject: message | evidence | remedy"
Strings findings_of(const DoctorInput& input) {
  Strings findings;
  for (const v1::Check& it : run_checks(input)) {
    if (it.level() == v1::Check::OK) continue;
    EXPECT_THAT(it.evidence(), Not(IsEmpty())) << it.id();
    EXPECT_THAT(it.remedy(), HasSubstr("`")) << it.id();
    findings.push_back(
        fmt::format("{} {}: {} | {} | {}", it.id(), it.subject(), it.message(), it.evidence(), it.remedy()));
  }
  return findings;
}

auto finding(const std::string& start, const std::string& evidence, const std::string& remedy) {
  return AllOf(::testing::StartsWith(start + ":"), HasSubstr(evidence), HasSubstr(remedy));
}

class Doctor : public ::testing::Test {
 protected:
  Strings findings() const { return findings_of(input_of(pair)); }
  void enable(const std::string& folder, const std::string& unit, const std::string& text) const {
    second.write(folder + "/" + unit, text);
    second.write(folder + "/multi-user.target.wants/" + unit, "");
  }

  const Sparks pair{"switch", 2};
  const SparkTree& second = pair[1];
};

TEST_F(Doctor, HealthySparksHaveNoFindingsInAnyLayout) {
  for (const auto& [layout, count] :
       {std::pair("none", 1), {"switch", 2}, {"two cables", 2}, {"switch", 4}, {"ring", 3}, {"ring", 4}, {"mixed", 3}})
    EXPECT_THAT(findings_of(input_of(Sparks(layout, count))), IsEmpty()) << layout << count;
}

TEST_F(Doctor, SparksWithNoLinkAreFoundEvenIfTheirPortsHaveLeftTheBus) {
  const Sparks sparks("none", 2);
  EXPECT_THAT(findings_of(input_of(sparks)), ElementsAre(finding("no-link network", "TCP", "fabric setup")));
  for (const int index : {0, 1}) {
    must(platform::remove_tree(pair[index] / "sys/class/infiniband"));
    EXPECT_THAT(findings(), ElementsAre(finding("no-link network", "PCI bus", "reboot")));
    EXPECT_TRUE(must(derive_network(pair.hosts())).use.fallback());
  }
}

TEST_F(Doctor, AMeshThatLacksOneCable) {
  EXPECT_THAT(findings_of(input_of(Sparks("chain", 3))),
              ElementsAre(finding("missing-link network", "no RDMA link joins", "sparkd fabric")));
}

TEST_F(Doctor, NoDeviceFilesForRdma) {
  must(platform::remove_tree(second / "dev/infiniband"));
  EXPECT_THAT(findings(), ElementsAre(finding("rdma-files spark-2", "uverbs0", "modprobe")));
}

TEST_F(Doctor, AFatalXid) {
  DoctorInput input = input_of(pair);
  v1::XidSample& xids = *input.status.mutable_nodes(1)->mutable_health()->mutable_xids();
  xids.set_last_line("NVRM: Xid");
  xids.set_last_code(13);
  EXPECT_THAT(findings_of(input), IsEmpty());
  xids.set_fatal_line("NVRM: Xid");
  EXPECT_THAT(findings_of(input), ElementsAre(finding("gpu-xid spark-2", "NVRM", "reboot")));
}

TEST_F(Doctor, EndsThatShareASubnetOrACableButNotBoth) {
  for (const bool cabled : {false, true}) {
    for (const int index : {4, 5}) second.set_gid(1, 1, index, cabled ? 7 : 101);
    DoctorInput input = input_of(pair);
    for (int node = 0; node < 2; ++node) {
      for (v1::Interface& it : *input.status.mutable_nodes(node)->mutable_inventory()->mutable_interfaces()) {
        if (!is_fabric(it) || !it.up()) continue;
        it.set_tag(fmt::format("{} {}", node, it.name()));
        it.set_listens(true);
        if (cabled) it.add_neighbours()->set_tag(fmt::format("{} {}", 1 - node, it.name()));
      }
    }
    EXPECT_THAT(findings_of(input),
                Contains(finding(cabled ? "no-subnet spark-2" : "silent-link spark-2", "1s0f1np1", "fabric setup")));
  }
}

TEST_F(Doctor, MtuMismatch) {
  second.set(1, 1, "mtu", "1500");
  EXPECT_THAT(findings(), ElementsAre(finding("mtu spark-2", "has MTU 9000", "ip link set enP2p1s0f1np1 mtu 9000")));
}

TEST_F(Doctor, ATwinWithNoAddress) {
  for (const int index : {4, 5}) second.set_gid(1, 1, index, -1);
  EXPECT_THAT(findings(), ElementsAre(finding("no-address spark-2", "enP2p1s0f1np1", "fabric setup")));
}

TEST_F(Doctor, ATwinWithNoGidOfVersionTwo) {
  second.set_gid(1, 1, 5, -1);
  EXPECT_THAT(findings(), ElementsAre(finding("no-gid spark-2", "no RoCE v2 entry for 192.168.101.2", "ip link set")));
}

TEST_F(Doctor, ATwinWhoseFirstGidLeadsNowhere) {
  second.set_gid(1, 0, 3, 7);
  EXPECT_THAT(findings(), ElementsAre(finding("no-gid spark-2", "NCCL would take 192.168.7.2", "fabric setup")));
}

TEST_F(Doctor, TwinsOnOneSubnet) {
  DoctorInput input = input_of(pair);
  for (v1::NodeStatus& node : *input.status.mutable_nodes()) {
    for (v1::Interface& it : *node.mutable_inventory()->mutable_interfaces()) {
      if (it.name() != "enP2p1s0f1np1") continue;
      it.set_gid_address(fmt::format("192.168.100.1{}", node.name().back()));
      it.mutable_addresses(0)->set_ip(it.gid_address());
    }
  }
  EXPECT_THAT(findings_of(input), ElementsAre(finding("one-subnet spark-1", "192.168.100.11/24", "fabric setup"),
                                              finding("one-subnet spark-2", "192.168.100.12/24", "fabric setup")));
}

TEST_F(Doctor, ALinkThatIsDown) {
  for (const int twin : {0, 1}) second.write(SparkTree::device(1, twin) + "ports/1/state", "1: DOWN\n");
  EXPECT_THAT(findings(), Contains(finding("link-down spark-2", "cuts the node off from spark-1", "cable")));
}

TEST_F(Doctor, ANarrowPcieLink) {
  second.write("sys/devices/0002:01:00.1/current_link_width", "2\n");
  EXPECT_THAT(findings(), ElementsAre(finding("pcie spark-2", "x2", "fwupdmgr")));
}

TEST_F(Doctor, APcieError) {
  second.write("dev/kmsg", "6,5,9,-;mlx5_core 0000:01:00.0: mlx5_pci_slot_reset Device state = 2\n");
  EXPECT_THAT(findings(), ElementsAre(finding("pcie-error spark-2", "mlx5_pci_slot_reset", "reboot")));
}

TEST_F(Doctor, ALinkThatHasNegotiatedHalfItsSpeed) {
  for (const int twin : {0, 1}) second.set(1, twin, "speed", "100000");
  EXPECT_THAT(findings(), ElementsAre(finding("link-speed spark-2", "100 Gb/s", "ethtool")));
}

TEST_F(Doctor, ALinkThatCarriesThirteenGigabits) {
  DoctorInput input = input_of(pair);
  v1::LinkResult& result = *input.status.mutable_nodes(0)->add_link_results();
  result.set_node("spark-1");
  result.set_expected_bits_per_second(100e9);
  result.set_tcp_bits_per_second(16e9);
  result.set_rdma_bits_per_second(92.6e9);
  EXPECT_THAT(findings_of(input), IsEmpty());
  result.set_rdma_bits_per_second(13.2e9);
  EXPECT_THAT(findings_of(input),
              ElementsAre(AllOf(finding("slow-link spark-1", "13.2 Gb/s", "reboot"), HasSubstr("Cable plugin"))));
}

// Each sample is a load and a clock in megahertz.
Strings findings_after(DoctorInput input, const std::vector<std::pair<double, double>>& samples, uint32_t cap = 0) {
  StuckClockDetector judge;
  v1::NvmlSample& nvml = *input.status.mutable_nodes(1)->mutable_health()->mutable_nvml();
  nvml.set_clock_cap_mhz(cap);
  for (const auto& [load, mhz] : samples) {
    nvml.clear_gpus();
    nvml.add_gpus()->set_utilization_ratio(load);
    nvml.mutable_gpus(0)->set_clock_hertz(mhz * 1e6);
    judge.judge(*nvml.mutable_gpus(0), cap);
  }
  return findings_of(input);
}

TEST_F(Doctor, AClockThatIsStuckLowButNotOneThatIsCappedOrIdle) {
  const DoctorInput input = input_of(pair);
  EXPECT_THAT(findings_after(input, {{0.96, 780}, {0.96, 780}, {0.96, 780}, {0, 208}}),
              ElementsAre(finding("gpu-clock spark-2", "780 MHz", "unplug")));
  EXPECT_THAT(findings_after(input, {3, {0.96, 780}}, 2100), ElementsAre(HasSubstr("gpu-clock")));
  EXPECT_THAT(findings_after(input, {{0.96, 780}, {0.96, 780}, {0.96, 780}, {0.96, 2400}}), IsEmpty());
  EXPECT_THAT(findings_after(input, {5, {0, 208}}), IsEmpty());
  EXPECT_THAT(findings_after(input, {5, {0.96, 2100}}), IsEmpty());
  EXPECT_THAT(findings_after(input, {5, {0.96, 1190}}, 1200), IsEmpty());
}

TEST_F(Doctor, TheKernelThatBreaksRdma) {
  second.write("proc/sys/kernel/osrelease", "7.0.0-1019-nvidia\n");
  EXPECT_THAT(findings(), ElementsAre(finding("kernel spark-2", "7.0.0-1019-nvidia", "kho=off")));
  second.write("proc/cmdline", "ro kho=off\n");
  EXPECT_THAT(findings(), IsEmpty());
  second.write("proc/meminfo", "MemTotal: 127600748 kB\nCmaTotal: 131072 kB\nCmaFree: 9800000 kB\n");
  EXPECT_THAT(findings(), ElementsAre(finding("kernel spark-2", "CmaFree 9.3 GiB", "kho=off")));
}

TEST_F(Doctor, ABadDriverAndDriversThatDiffer) {
  second.set_driver("590.48.01");
  EXPECT_THAT(findings(),
              ElementsAre(finding("driver spark-2", "590.48.01", "nvidia-driver-580-open"),
                          finding("drivers-differ cluster", "580.173.02 on spark-1; 590.48.01 on spark-2", "apt")));
}

TEST_F(Doctor, NoContainerToolkit) {
  must(platform::remove_tree(second / "usr/bin/nvidia-ctk"));
  EXPECT_THAT(findings(),
              ElementsAre(finding("container-toolkit spark-2", "CDI", "apt install nvidia-container-toolkit")));
}

TEST_F(Doctor, ClonedMachineIdsButNotTwoAgentsOnOneMachine) {
  second.write("etc/machine-id", must(platform::read_file(pair[0] / "etc/machine-id")));
  EXPECT_THAT(findings(),
              ElementsAre(finding("machine-id cluster", "spark-1 and spark-2", "systemd-machine-id-setup")));
  second.write("proc/sys/kernel/random/boot_id", "boot-1\n");
  EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Doctor, ClockSkew) {
  DoctorInput input = input_of(pair);
  input.visits["spark-1"].clock_ahead = std::chrono::milliseconds(900);
  input.visits["spark-2"].clock_ahead = std::chrono::seconds(-40);
  EXPECT_THAT(findings_of(input), ElementsAre(finding("clock-skew spark-2", "40.0 s behind", "timedatectl")));
}

TEST_F(Doctor, ADiskThatIsNearlyFull) {
  DoctorInput input = input_of(pair);
  v1::FilesystemSample& disk = *input.status.mutable_nodes(1)->mutable_health()->add_filesystems();
  disk.set_size_bytes(3700 * kGiB);
  disk.set_available_bytes(150 * kGiB);
  EXPECT_THAT(findings_of(input), IsEmpty());
  disk.set_available_bytes(12 * kGiB);
  EXPECT_THAT(findings_of(input), ElementsAre(finding("disk spark-2", "12.0 GiB", "prune")));
}

TEST_F(Doctor, AnEarlyoomThatActsBeforeTheGuard) {
  second.write("proc/77/comm", "earlyoom\n");
  const auto with = [&](const std::string& arguments) {
    second.write("proc/77/cmdline", replace_all("earlyoom " + arguments, " ", {"\0", 1}));
    return findings();
  };
  EXPECT_THAT(with("-m 2 -s 80"), ElementsAre(finding("earlyoom spark-2", "under 2.4 GiB", "disable --now earlyoom")));
  EXPECT_THAT(with("-r 3600"), ElementsAre(HasSubstr("under 12.2 GiB")));
  EXPECT_THAT(with("-M 524288,102400 -s 100"), IsEmpty());
  EXPECT_THAT(with("-m5 -M524288"), IsEmpty());
  must(platform::remove_tree(second / "proc/77"));
  enable("etc/systemd/system", "earlyoom.service", "");
  second.write("etc/default/earlyoom", "# EARLYOOM_ARGS=\"-m 0.1\"\nEARLYOOM_ARGS=\"-m 2 --prefer 'vllm|ray'\"\n");
  EXPECT_THAT(findings(), ElementsAre(HasSubstr("under 2.4 GiB")));
}

TEST_F(Doctor, OtherLaunchersThatStartAtBoot) {
  second.write("etc/systemd/system/idle.service", "ExecStart=/usr/bin/sparkrun run x\n");
  enable("etc/systemd/system", "web.service", "Description=beside vllm serve\nExecStart=/usr/bin/nginx\n");
  EXPECT_THAT(findings(), IsEmpty());
  enable("etc/systemd/system", "llm.service", "ExecStart=/bin/bash \\\n  /opt/launch-cluster.sh --api-key hush\n");
  enable("home/owner/.config/systemd/user", "qwen.service", "ExecStart=%h/.local/bin/sparkrun run qwen\n");
  second.write("var/spool/cron/crontabs/owner", "# @reboot sparkrun\n@reboot ./run-recipe.sh qwen\n");
  EXPECT_THAT(
      findings(),
      ElementsAre(AllOf(finding("other-boot spark-2", "launch-cluster.sh", "sudo systemctl disable --now llm.service"),
                        Not(HasSubstr("hush"))),
                  finding("other-boot spark-2", "sparkrun", "systemctl --user disable --now qwen.service"),
                  finding("other-boot spark-2", "run-recipe.sh", "crontab -u owner -e")));
  const DoctorInput input = input_of(pair);
  EXPECT_THAT(report_of(input, run_checks(input), {}, Masker(Strings())),
              AllOf(HasSubstr("crontab -u USER -e"), Not(HasSubstr("owner"))));
}

}  // namespace
}  // namespace sparkd::test
