"""A Spark's hardware for an agent that has none: its /sys, /proc and /dev, and its NVML."""

import contextlib
import socket
import subprocess
from pathlib import Path

from harness import or_skip
from lab.network import FABRIC
from lab.packages import python_package

NVML_HEADER = "nvidia-nvml-dev==13.0.87"
FAKE_PERFTEST = Path(__file__).with_name("fake_perftest")
PORTS = {
    "rocep1s0f0": "enp1s0f0np0",
    "rocep1s0f1": "enp1s0f1np1",
    "roceP2p1s0f0": "enP2p1s0f0np0",
    "roceP2p1s0f1": "enP2p1s0f1np1",
}


def nvml_include_folder():
    (header,) = or_skip("NVIDIA's nvml.h", python_package, NVML_HEADER).rglob("nvml.h")
    return header.parent


class FakeSpark:
    """A sysroot in which the second QSFP cage is cabled. No port has an address, so nothing is ever sent to one."""

    def __init__(self, folder):
        self.root = folder
        self.write("dev/nvidia0", "")
        self.write("dev/kmsg", "6,1,1,-;Booting Linux")
        self.write("nvml/status", 0)
        (self.root / "proc").symlink_to("/proc")
        for number, chip in enumerate(("acpitz", "nvme", "mlx5", "mlx5")):
            self.write(f"sys/class/hwmon/hwmon{number}/name", chip)
            self.write(f"sys/class/hwmon/hwmon{number}/temp1_input", 50000 + number)
        for device, interface in PORTS.items():
            self._add_port(device, interface, cabled=device.endswith("1"))
        source = Path(__file__).with_name("fake_nvml") / "nvml.c"
        compiler = ["gcc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", "-isystem", nvml_include_folder()]
        subprocess.run([*compiler, source, "-o", self.root / "nvml/libnvidia-ml.so.1"], check=True)

    def _add_port(self, device, interface, cabled):
        self.write(f"sys/class/infiniband/{device}/device/net/{interface}/ifindex", 9)
        self.set_port(device, "state", "4: ACTIVE" if cabled else "1: DOWN")
        self.set_port(device, "rate", "200 Gb/sec (4X HDR)" if cabled else "40 Gb/sec (4X QDR)")
        for counter in ("counters/port_xmit_data", "counters/port_rcv_data", "counters/link_downed"):
            self.set_port(device, counter, 0)
        for counter in ("hw_counters/out_of_sequence", "hw_counters/np_cnp_sent"):
            self.set_port(device, counter, 0)
        self.write(f"sys/class/net/{interface}/mtu", 9000 if cabled else 1500)

    def move_cable_to(self, node, speed_mbps):
        """Makes the lab's fabric link the node's only link with RDMA."""
        for device in PORTS:
            self.set_port(device, "state", "1: DOWN")
        self._add_port("roce0", FABRIC, cabled=True)
        self.write(f"sys/class/net/{FABRIC}/speed", speed_mbps)
        self.write("dev/infiniband/uverbs0", "")
        gid = "0000:" * 5 + "ffff:" + socket.inet_aton(node.fabric_address).hex(":", 2)
        for name, value in (("gids", gid), ("gid_attrs/types", "RoCE v2"), ("gid_attrs/ndevs", FABRIC)):
            self.set_port("roce0", f"{name}/3", value)

    def write(self, name, value):
        """Replaces the file atomically, so that the agent never reads half of it."""
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        fresh = path.with_name(path.name + ".new")
        fresh.write_text(f"{value}\n")
        fresh.rename(path)

    def set_port(self, device, name, value):
        self.write(f"sys/class/infiniband/{device}/ports/1/{name}", value)

    def log(self, text):
        with (self.root / "dev/kmsg").open("a") as kmsg:
            kmsg.write(f"4,2,2,-;{text}\n")

    def take_over(self, node, *options, wait=True, **env):
        node.agent.stop()
        nvml = str(self.root / "nvml")
        node.start_agent(
            "--sysroot", self.root, *options, wait=wait, env={"LD_LIBRARY_PATH": nvml, "FAKE_NVML": nvml} | env
        )


@contextlib.contextmanager
def as_sparks(empty, gibibytes, *agent_options):
    for node, size in gibibytes.items():
        fake = FakeSpark(empty.folder / node.name)
        (fake.root / "proc").unlink()
        fake.write("sys/bus/pci/devices/000f:01:00.0/device", "0x2e12")
        fake.write("proc/meminfo", f"MemTotal: {size << 20} kB\nMemAvailable: {size - 4 << 20} kB")
        fake.take_over(node, *agent_options)
    try:
        yield
    finally:
        for node in gibibytes:
            node.agent.stop()
