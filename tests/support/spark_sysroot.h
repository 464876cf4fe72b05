#pragma once

#include "tests/support/folders.h"

namespace sparkd::test {

// The /sys, /proc and /dev of a Spark whose second cage is cabled, as owners have published them. Its twins have
// 192.168.177.HOST and 192.168.178.HOST.
inline void write_spark_sysroot(const TempFolder& root, int host) {
  struct Function {
    const char* pci;
    const char* interface;
    const char* device;
    int subnet;  // 0: no cable.
  };
  int number = 0;
  for (const Function& it : {Function{"0000:01:00.0", "enp1s0f0np0", "rocep1s0f0", 0},
                             Function{"0000:01:00.1", "enp1s0f1np1", "rocep1s0f1", 177},
                             Function{"0002:01:00.0", "enP2p1s0f0np0", "roceP2p1s0f0", 0},
                             Function{"0002:01:00.1", "enP2p1s0f1np1", "roceP2p1s0f1", 178}}) {
    const bool cabled = it.subnet != 0;
    const std::string device = fmt::format("sys/class/infiniband/{}/", it.device);
    root.write(fmt::format("sys/devices/{}/net/{}/ifindex", it.pci, it.interface), "1\n");
    root.write(device + "ports/1/state", cabled ? "4: ACTIVE\n" : "1: DOWN\n");
    root.write(device + "ports/1/rate", cabled ? "200 Gb/sec (4X HDR)\n" : "40 Gb/sec (4X QDR)\n");
    std::filesystem::create_directory_symlink(fmt::format("../../../devices/{}", it.pci), root / (device + "device"));
    root.write(device + "ports/1/gids/0", "fe80:0000:0000:0000:4a21:0bff:fe96:a5cb\n");
    root.write(device + "ports/1/gids/3", "0000:0000:0000:0000:0000:0000:0000:0000\n");
    if (cabled) {
      root.write(device + "ports/1/gids/5",
                 fmt::format("0000:0000:0000:0000:0000:ffff:c0a8:{:02x}{:02x}\n", it.subnet, host));
      root.write(device + "ports/1/gid_attrs/ndevs/5", fmt::format("{}\n", it.interface));
    }
    root.write(fmt::format("sys/class/net/{}/mtu", it.interface), cabled ? "9000\n" : "1500\n");
    root.write(fmt::format("sys/class/net/{}/speed", it.interface), cabled ? "200000\n" : "-1\n");
    root.write(fmt::format("dev/infiniband/uverbs{}", number), "");
    root.write(fmt::format("dev/infiniband/umad{}", number++), "");
  }
  root.write("sys/bus/pci/devices/000f:01:00.0/device", "0x2e12\n");
  root.write("sys/class/net/enP7s7/mtu", "1500\n");
  root.write("sys/class/net/enP7s7/speed", "10000\n");
  for (const char* file : {"dev/infiniband/rdma_cm", "dev/nvidia0", "dev/nvidiactl", "dev/nvidia-uvm"})
    root.write(file, "");
  root.write("proc/meminfo",
             "MemTotal:       127600748 kB\nMemFree:        100000000 kB\nMemAvailable:   120000000 kB\n");
}

}  // namespace sparkd::test
