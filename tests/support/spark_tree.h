#pragma once

#include <list>

#include "agent/host/inventory.h"
#include "core/model/host.h"
#include "tests/support/folders.h"

namespace sparkd::test {

// The /sys, /proc, /dev and /etc of a healthy Spark, as owners have published them. No cable is plugged in at first.
class SparkTree : public TempFolder {
 public:
  explicit SparkTree(int number) : number_(number) {
    for (const int cage : {0, 1}) {
      for (const int twin : {0, 1}) add_function(cage, twin);
    }
    write("sys/bus/pci/devices/000f:01:00.0/device", "0x2e12\n");
    write("sys/class/net/enP7s7/mtu", "1500\n");
    write("sys/class/net/enP7s7/speed", "10000\n");
    for (const char* file :
         {"dev/infiniband/rdma_cm", "dev/nvidia0", "dev/nvidiactl", "dev/nvidia-uvm", "usr/bin/nvidia-ctk"})
      write(file, "");
    write("proc/meminfo",
          "MemTotal:       127600748 kB\nMemFree:        100000000 kB\nMemAvailable:   120000000 kB\n"
          "CmaTotal:         131072 kB\nCmaFree:           65536 kB\n");
    write("proc/sys/kernel/osrelease", "6.17.0-1014-nvidia\n");
    write("proc/sys/kernel/random/boot_id", fmt::format("boot-{}\n", number));
    write("proc/cmdline", "ro quiet\n");
    write("etc/machine-id", fmt::format("{:032}\n", number));
    set_driver("580.173.02");
    write("dev/kmsg",
          "4,900,1,-;mlx5_core 0000:01:00.0: mlx5_pcie_event:326:(pid 12): Detected insufficient power on the PCIe "
          "slot (27W).\n"
          "6,901,2,-;cx7-pcie-hotplug MTKP0001:00: Cable plugin\n");
  }

  static std::string slot(int cage, int twin) { return fmt::format("{}p1s0f{}", twin == 0 ? "" : "P2", cage); }
  static std::string interface(int cage, int twin) { return fmt::format("en{}np{}", slot(cage, twin), cage); }
  static std::string device(int cage, int twin) { return "sys/class/infiniband/roce" + slot(cage, twin) + "/"; }

  // The twins get 192.168.SUBNET.NUMBER and the same in the next subnet.
  void cable(int cage, int subnet) const {
    for (const int twin : {0, 1}) {
      write(device(cage, twin) + "ports/1/state", "4: ACTIVE\n");
      write(device(cage, twin) + "ports/1/rate", "200 Gb/sec (4X HDR)\n");
      set(cage, twin, "mtu", "9000");
      set(cage, twin, "speed", "200000");
      set_gid(cage, twin, 4, subnet + twin, "IB/RoCE v1");
      set_gid(cage, twin, 5, subnet + twin);
    }
  }
  // A negative subnet empties the entry.
  void set_gid(int cage, int twin, int index, int subnet, const char* type = "RoCE v2") const {
    const std::string port = device(cage, twin) + "ports/1/";
    write(fmt::format("{}gids/{}", port, index),
          "0000:0000:0000:0000:0000:" +
              (subnet < 0 ? "0000:0000:0000" : fmt::format("ffff:c0a8:{:02x}{:02x}", subnet, number_)));
    write(fmt::format("{}gid_attrs/types/{}", port, index), type);
    write(fmt::format("{}gid_attrs/ndevs/{}", port, index), interface(cage, twin));
  }
  void set(int cage, int twin, const std::string& attribute, const std::string& value) const {
    write(fmt::format("sys/class/net/{}/{}", interface(cage, twin), attribute), value + "\n");
  }
  void set_driver(const std::string& version) const {
    write("proc/driver/nvidia/version",
          "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  " + version + "  Release Build\n");
  }

  core::Host host() const {
    const std::string address = fmt::format("192.0.2.{}", number_);
    core::Host result{fmt::format("spark-{}", number_),
                      agent::read_inventory(path(), {{"lo", "127.0.0.1", 8, true}, {"enP7s7", address, 24, true}})};
    result.inventory.set_address(address);
    return result;
  }

 private:
  void add_function(int cage, int twin) const {
    const std::string pci = fmt::format("devices/000{}:01:00.{}", 2 * twin, cage);
    write(fmt::format("sys/{}/net/{}/ifindex", pci, interface(cage, twin)), "1\n");
    write("sys/" + pci + "/current_link_width", "4\n");
    write("sys/" + pci + "/current_link_speed", "32.0 GT/s PCIe\n");
    write(device(cage, twin) + "ports/1/state", "1: DOWN\n");
    write(device(cage, twin) + "ports/1/rate", "40 Gb/sec (4X QDR)\n");
    std::filesystem::create_directory_symlink("../../../" + pci, path() / (device(cage, twin) + "device"));
    write(device(cage, twin) + "ports/1/gids/0", "fe80:0000:0000:0000:4a21:0bff:fe96:a5cb\n");
    set_gid(cage, twin, 3, -1);
    set(cage, twin, "mtu", "1500");
    set(cage, twin, "speed", "-1");
    for (const char* kind : {"uverbs", "umad"}) write(fmt::format("dev/infiniband/{}{}", kind, (2 * twin) + cage), "");
  }

  int number_;
};

// Sparks 1 and up, cabled and addressed as the guides have it.
class Sparks {
 public:
  Sparks(const std::string& layout, int count) {
    for (int number = 1; number <= count; ++number) trees_.emplace_back(number);
    for (int at = 0; at < count; ++at) {
      if (layout == "switch" || layout == "two cables" || (layout == "mixed" && at < 2)) (*this)[at].cable(1, 100);
      if (layout == "two cables") (*this)[at].cable(0, 110);
      if (layout != "ring" && (layout != "chain" || at + 1 == count)) continue;
      (*this)[at].cable(0, 100 + (2 * at));
      (*this)[(at + 1) % count].cable(1, 100 + (2 * at));
    }
  }

  const SparkTree& operator[](int index) const { return *std::next(trees_.begin(), index); }
  int size() const { return static_cast<int>(trees_.size()); }
  core::Hosts hosts() const {
    core::Hosts all;
    for (const SparkTree& tree : trees_) all.push_back(tree.host());
    return all;
  }

 private:
  std::list<SparkTree> trees_;
};

}  // namespace sparkd::test
