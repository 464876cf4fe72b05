"""NVML, NCCL and fast starts, against NVIDIA's own driver and libraries. No test changes a setting of the GPU."""

import shutil
import subprocess

import pytest

from harness import NO_RESTARTS, Metrics, assert_explains, eventually
from lab.ports import free_ports
from test_fast_start import ONE_NODE, imports_of

# vLLM asks NVML as it is imported, both by itself and through PyTorch.
ASKS = "pynvml.nvmlInit(); pynvml.nvmlShutdown(); " * 3 + "torch.cuda.is_available()"
IMPORT = ("-e", f"AT_IMPORT=import gpu_work, pynvml, torch; {ASKS}", "-e", "PYTORCH_NVML_BASED_CUDA_CHECK=1")


def in_worker(*calls):
    return "-e", "IN_WORKER=import gpu_work; " + "; ".join(f"gpu_work.{it}" for it in calls)


def nvidia_smi(field):
    argv = ["nvidia-smi", "--id=0", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(argv, text=True).strip()


def log_of(harness):
    return harness.sparkd("logs", "demo").stdout


def test_the_series_agree_with_nvidia_smi_and_name_the_holder_of_the_memory(harness):
    def gpu(name, /, **labels):
        return Metrics(harness.cluster).value(f"sparkd_gpu_{name}", node="spark-1", gpu="0", **labels)

    def held():
        return Metrics(harness.cluster).value("sparkd_deployment_gpu_memory_bytes", deployment="demo") or 0

    eventually(lambda: gpu("info", name=nvidia_smi("name"), driver=nvidia_smi("driver_version")) == 1)
    assert gpu("max_clock_hertz") == float(nvidia_smi("clocks.max.sm")) * 1e6
    assert gpu("memory_total_bytes") == pytest.approx(int(nvidia_smi("memory.total")) << 20, abs=1 << 20)
    idle_watts, joules = gpu("power_watts"), gpu("energy_joules_total")

    harness.run(*ONE_NODE, *IMPORT, *in_worker("keep_busy(4)"))
    eventually(lambda: gpu("utilization_ratio") > 0.8 and gpu("power_watts") > 1.5 * idle_watts)
    eventually(lambda: gpu("power_watts") == pytest.approx(float(nvidia_smi("power.draw")), rel=0.1))
    eventually(lambda: gpu("temperature_celsius") == pytest.approx(float(nvidia_smi("temperature.gpu")), abs=2))
    assert gpu("energy_joules_total") > joules + idle_watts
    eventually(lambda: 4 << 30 < held() < 6 << 30)


def test_forked_workers_use_nvml_cuda_and_nccl_after_the_probe_and_a_restart_keeps_their_kernels(harness):
    for node in harness.cluster.nodes:
        shutil.rmtree(node.home / ".triton", ignore_errors=True)
    work = in_worker("ask_nvml()", "run_kernel()", "all_reduce()")
    harness.run(*IMPORT, *work, "-e", f"STORE_PORT={free_ports(1)[0]}", *NO_RESTARTS)
    probe = harness.status()["nccl_probe"]
    assert (probe["verdict"], probe["transport"]) == ("passed", "Socket")
    for kernel in ("compiled", "kept"):
        if kernel == "kept":
            harness.sparkd("restart", "demo")
        assert (imports_of(harness, 0), imports_of(harness, 1)) == (1, 1)
        assert log_of(harness).count(f"a {kernel} kernel gives 128") == 2
        assert log_of(harness).count(f"NVML finds the {nvidia_smi('name')}") == 2
        assert log_of(harness).count("the ranks add up to 3") == 2


def test_an_import_that_initialises_cuda_is_not_forked(harness):
    at_import = "AT_IMPORT=import torch; torch.cuda.is_available()"
    harness.run(*ONE_NODE, "-e", at_import, *in_worker("run_kernel()"), *NO_RESTARTS)
    assert "initialises CUDA" in harness.status()["last_start"]["plain_reason"]
    assert (imports_of(harness), harness.events("failed")) == (3, [])
    assert "kernel gives 128" in log_of(harness)


def test_a_worker_that_asks_for_more_than_the_gpu_has_is_explained(harness):
    greed = "IN_WORKER=import torch; torch.empty(1 << 42, dtype=torch.uint8, device='cuda')"
    assert_explains(harness.run(*ONE_NODE, *IMPORT, "-e", greed, check=False), 1, "the GPU ran out of memory")


def test_ranks_that_nccl_refuses_cost_no_model_load(harness):
    result = harness.run(*IMPORT, "-e", "NCCL_HOSTID=same", check=False)
    assert_explains(result, 1, "the NCCL probe has failed", "Duplicate GPU")
    assert "SEEN" not in log_of(harness)


def test_fabric_test_runs_the_probe_as_a_job(harness):
    probe = harness.report("fabric", "test", "--nccl-only", harness.recipe, *harness.options)["nccl_probe"]
    assert (probe["verdict"], probe["nodes"]) == ("passed", ["spark-1", "spark-2"])
