"""The GPU's series, from a fake NVML, and our declarations against NVIDIA's."""

import os
import re
import subprocess

import pytest

from fake_spark import FakeSpark, nvml_include_folder
from harness import ROOT, Metrics, assert_explains, eventually, process_file

HEADER = ROOT / "agent/host/nvml_api.h"
CONSTANTS = {
    "kSuccess": "NVML_SUCCESS",
    "kUninitialized": "NVML_ERROR_UNINITIALIZED",
    "kNotSupported": "NVML_ERROR_NOT_SUPPORTED",
    "kInsufficientSize": "NVML_ERROR_INSUFFICIENT_SIZE",
    "kDriverNotLoaded": "NVML_ERROR_DRIVER_NOT_LOADED",
    "kGpuIsLost": "NVML_ERROR_GPU_IS_LOST",
    "kResetRequired": "NVML_ERROR_RESET_REQUIRED",
    "kClockSm": "NVML_CLOCK_SM",
    "kTemperatureGpu": "NVML_TEMPERATURE_GPU",
    "kNameSize": "NVML_DEVICE_NAME_V2_BUFFER_SIZE",
    "kValueNotAvailable": "NVML_VALUE_NOT_AVAILABLE",
    "kIdle": "nvmlClocksEventReasonGpuIdle",
    "kClockSetting": "nvmlClocksEventReasonApplicationsClocksSetting",
    "kPowerCap": "nvmlClocksEventReasonSwPowerCap",
    "kHardwareSlowdown": "nvmlClocksThrottleReasonHwSlowdown",
    "kSyncBoost": "nvmlClocksEventReasonSyncBoost",
    "kSoftwareThermal": "nvmlClocksEventReasonSwThermalSlowdown",
    "kHardwareThermal": "nvmlClocksThrottleReasonHwThermalSlowdown",
    "kPowerBrake": "nvmlClocksThrottleReasonHwPowerBrakeSlowdown",
    "kDisplayClock": "nvmlClocksEventReasonDisplayClockSetting",
}
STRUCTS = {
    "Utilization": ("nvmlUtilization_t", "gpu memory"),
    "Memory": ("nvmlMemory_t", "total free used"),
    "Process": ("nvmlProcessInfo_t", "pid usedGpuMemory gpuInstanceId computeInstanceId"),
}
# Ours<T> is the type that stands for NVIDIA's T in our header.
TRANSLATION = """\
#include <cstddef>
#include <type_traits>
#include <nvml.h>
using namespace sparkd::agent::nvml;
template <class T> struct As { using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == 4, unsigned, T>; };
template <class T> using Ours = typename As<T>::Type;
template <class T> struct As<T*> { using Type = Ours<T>*; };
template <class R, class... A> struct As<R(A...)> { using Type = Ours<R>(Ours<A>...); };
template <> struct As<unsigned long long> { using Type = uint64_t; };
template <> struct As<nvmlDevice_t> { using Type = Device; };
"""


def compile_against_nvml(header):
    lines = [header.replace("#pragma once", ""), TRANSLATION]
    for name in re.findall(r"constexpr (?!Function)\w+ (\w+) =", header):
        lines.append(f"static_assert({name} == static_cast<decltype({name})>({CONSTANTS[name]}));")
    for ours, body in re.findall(r"struct (?!Function)(\w+) \{(.*?)\}", header, re.DOTALL):
        theirs, members = STRUCTS[ours]
        lines.append(f"template <> struct As<{theirs}> {{ using Type = {ours}; }};")
        lines.append(f"static_assert(sizeof({ours}) == sizeof({theirs}));")
        for a, b in zip(re.findall(r"(\w+);", body), members.split(), strict=True):
            lines.append(f"static_assert(offsetof({ours}, {a}) == offsetof({theirs}, {b}));")
            lines.append(f"static_assert(std::is_same_v<decltype({ours}::{a}), Ours<decltype({theirs}::{b})>>);")
    for name, symbol in re.findall(r'> (\w+)\{"(\w+)"\}', header):
        lines.append(f"static_assert(std::is_same_v<decltype({name})::Type, Ours<decltype({symbol})>>);")
    compiler = ["g++", "-std=c++20", "-fsyntax-only", "-w", "-isystem", nvml_include_folder(), "-xc++", "-"]
    return subprocess.run(compiler, input="\n".join(lines), capture_output=True, text=True, check=False).stderr


def test_our_declarations_are_nvidias():
    header = HEADER.read_text()
    assert compile_against_nvml(header) == ""
    for right, wrong in (("= 0x40", "= 0x41"), ("uint64_t used_", "unsigned used_"), ("uint64_t*)> kE", "int*)> kE")):
        assert "static assertion failed" in compile_against_nvml(header.replace(right, wrong))


@pytest.fixture
def spark(cluster, tmp_path):
    """A Spark's hardware, for the first node to take over."""
    fake = FakeSpark(tmp_path / "spark")
    yield fake
    cluster.nodes[0].agent.stop()


def gpu(cluster, name, **labels):
    return Metrics(cluster).value(f"sparkd_gpu_{name}", node="spark-1", **labels)


def gpu_error(cluster):
    return cluster.status()["nodes"][0]["gpu_trouble"]


def test_a_gb10_has_its_figures_and_lacks_what_it_does_not_support(cluster, spark):
    spark.take_over(cluster.nodes[0])
    eventually(lambda: gpu(cluster, "nvml_up") == 1)
    names = ("utilization_ratio", "clock_hertz", "max_clock_hertz", "power_watts", "temperature_celsius")
    assert [gpu(cluster, name) for name in names] == [0.96, 2418e6, 3003e6, 42.5, 71]
    assert gpu(cluster, "info", driver="580.173.02") == 1
    assert gpu(cluster, "memory_total_bytes") is None
    assert gpu(cluster, "last_xid") is None
    assert not Metrics(cluster).select("sparkd_gpu_.*", node="spark-2")

    spark.write("nvml/memory", 0)
    spark.write("nvml/reasons", 0x40)
    spark.log("NVRM: Xid (PCI:000f:01:00): 119, Timeout")
    eventually(lambda: gpu(cluster, "throttled", reason="hardware_thermal") == 1 and gpu(cluster, "last_xid") == 119)
    assert gpu(cluster, "throttled", reason="power_cap") == 0
    assert gpu(cluster, "memory_total_bytes") is None
    assert "119, Timeout" in cluster.sparkd("events").stdout
    assert "GPU 0 is held back by hardware_thermal" in cluster.sparkd("top").stdout


def test_gpu_memory_goes_to_the_deployment_that_holds_it(either, spark):
    either.run("--solo", "--node", "spark-1")
    spark.take_over(either.cluster.nodes[0])
    engine = max(it for it in either.processes() if b"serve" in process_file(it, "cmdline"))

    def held():
        return Metrics(either.cluster).value("sparkd_deployment_gpu_memory_bytes", deployment="demo", node="spark-1")

    spark.write("nvml/pid", engine)
    eventually(lambda: held() == 3 << 30)
    spark.write("nvml/pid", os.getpid())
    eventually(lambda: held() is None)


def test_a_driver_that_hangs_costs_only_the_gpus_series(cluster, spark):
    spark.take_over(cluster.nodes[0])
    eventually(lambda: gpu(cluster, "nvml_up") == 1)
    spark.write("nvml/hang", 1)
    eventually(lambda: gpu(cluster, "nvml_up") == 0)
    assert "has not answered" in gpu_error(cluster)
    assert gpu(cluster, "power_watts") is None
    assert Metrics(cluster).value("sparkd_link_up", node="spark-1", device="rocep1s0f1") == 1
    assert [it["state"] for it in cluster.status()["nodes"]] == ["online"] * 2
    spark.write("nvml/hang", 0)
    eventually(lambda: gpu(cluster, "power_watts") == 42.5)

    spark.write("nvml/hang", 1)
    eventually(lambda: gpu(cluster, "nvml_up") == 0)
    os.kill(cluster.nodes[0].agent.process.pid, 15)
    eventually(lambda: not cluster.nodes[0].agent.running())


def test_a_sensor_or_a_port_that_hangs_costs_only_its_own_series(cluster, spark):
    spark.take_over(cluster.nodes[0])
    eventually(lambda: Metrics(cluster).select("sparkd_node_temperature_celsius|sparkd_link_up", node="spark-1"))
    for name in ("hwmon/hwmon2/temp1_input", "infiniband/rocep1s0f1/ports/1/state"):
        os.mkfifo(spark.root / "pipe")
        (spark.root / "pipe").rename(spark.root / "sys/class" / name)
    eventually(lambda: not Metrics(cluster).select("sparkd_node_temperature_celsius|sparkd_link_up", node="spark-1"))
    assert Metrics(cluster).value("sparkd_node_cpus", node="spark-1") > 0
    assert gpu(cluster, "xid_events_total") == 0


def test_a_broken_driver_is_named_and_tried_again(cluster, spark):
    spark.write("nvml/init", 18)
    spark.take_over(cluster.nodes[0])
    eventually(lambda: "Driver/library version mismatch (code 18)" in gpu_error(cluster))
    spark.write("nvml/init", 0)
    eventually(lambda: gpu(cluster, "nvml_up") == 1)
    spark.write("nvml/status", 15)
    eventually(lambda: "GPU 0 does not work: GPU is lost" in gpu_error(cluster))
    assert gpu(cluster, "temperature_celsius") is None


def test_a_clock_cap_returns_after_a_reboot_even_without_the_controller(cluster, spark):
    node, locked = cluster.nodes[0], spark.root / "nvml/locked"
    spark.take_over(node)
    assert_explains(cluster.sparkd("node", "clock", "spark-1", "21", check=False), 2, "MHZ")
    assert not locked.exists()
    try:
        cluster.sparkd("node", "clock", "spark-1", "2100")
        assert (locked.read_text(), gpu(cluster, "clock_cap_hertz")) == ("2100", 2100e6)

        cluster.kill_controller()
        node.kill_agent()
        locked.write_text("0")
        spark.take_over(node, wait=False)
        eventually(lambda: locked.read_text() == "2100")
        cluster.start_controller()
        node.wait_online()

        spark.write("nvml/lock", 4)
        assert_explains(cluster.sparkd("node", "clock", "spark-1", "2000", check=False), 1, "not in force", "code 4")
    finally:
        spark.write("nvml/lock", 0)
        cluster.sparkd("node", "clock", "spark-1", "none")
    assert (locked.read_text(), gpu(cluster, "clock_cap_hertz")) == ("0", None)
