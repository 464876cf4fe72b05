"""`sparkd tune` with a fake kernel timer, and `sparkd tuned export`."""

import collections
import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

import fake_tuner
from benchmark_tools import add_llama_benchy
from harness import RECIPE, assert_explains, eventually
from lab.commands import run
from lab.vllm import vllm_environment

NAME = fake_tuner.NAME.format(256, ",dtype=fp8_w8a8")
OPTIMUM = {"triton_version": "3.6.0"} | {str(size): fake_tuner.SPACE[it] for size, it in fake_tuner.BEST.items()}
LOAD = """
import json
from vllm.model_executor.layers.fused_moe import fused_moe
fused_moe.get_device_name_as_file_name = lambda: "NVIDIA_GB10"
print(json.dumps(fused_moe.get_moe_configs(8, 256, "fp8_w8a8")))
"""


def tune(harness, *arguments, check=True):
    fakes = ["-e", f"FAKE_TUNER_LOG={harness.folder}/timings", "-e", f"FAKE_TUNER_GATE={harness.folder}/gate"]
    fakes += ["-e", f"FAKE_MOE_FILE={NAME}", "--tuner", fake_tuner.__file__, "--config-timeout", "5s"]
    return harness.sparkd("tune", harness.recipe, *harness.options, *fakes, "--name", "t", *arguments, check=check)


def searched(harness):
    """Returns the node, config and batch size of each timing of the search."""
    timings = map(json.loads, (harness.folder / "timings").read_text().splitlines())
    return [(node, config, size) for node, config, size, iterations in timings if iterations == 20]


def published(harness):
    harness.sparkd("tuned", "export", harness.folder / "out")
    return json.loads((harness.folder / "out/vllm" / NAME).read_text())


def test_two_nodes_find_the_optimum_and_the_benchmark_loads_different_files(local):
    tool = add_llama_benchy(local)
    own = local.write("own/" + NAME, json.dumps({"1": fake_tuner.SPACE[0]})).parent
    local.write("demo.yaml", RECIPE + f"env:\n  VLLM_TUNED_CONFIG_FOLDER: {own}\n")
    report = json.loads(tune(local, "--json", *tool).stdout)
    assert published(local) == OPTIMUM
    assert report["tuning"]["skipped_configs"] == 8
    configs = collections.Counter(node for node, _ in {it[:2] for it in searched(local)})
    assert list(configs.values()) == [21, 21]
    assert any("its own VLLM_TUNED_CONFIG_FOLDER" in it for it in report["tuning"]["notes"])

    choices = [[it["value"] for it in variant["setup"]["choices"]] for variant in report["variants"]]
    assert choices == [[f"{NAME} is wanted and missing"], [f"{NAME} is used"]]
    assert [it["points"][0]["state"] for it in report["variants"]] == ["measured"] * 2
    local.assert_nothing_runs()

    env = {"VLLM_TUNED_CONFIG_FOLDER": str(local.folder / "out/vllm"), "HOME": str(local.folder)}
    loaded = run([vllm_environment() / "bin/python", "-c", LOAD], env=env, timeout=300).stdout.splitlines()[-1]
    assert json.loads(loaded) | {"triton_version": "3.6.0"} == OPTIMUM

    local.write("demo.yaml", RECIPE)
    local.run("-e", f"FAKE_READ=$VLLM_TUNED_CONFIG_FOLDER/{NAME}")
    assert [json.loads(text) for rank in local.ranks() for text in rank["files"].values()] == [OPTIMUM] * 2


@pytest.mark.parametrize("victim", ["node", "controller", "tuning"])
def test_no_finished_work_is_repeated_after_a_kill(local, victim):
    gate = local.write("gate", "")
    tune(local, "--no-bench", "--config-timeout", "10s", "-d")
    eventually(lambda: len(list(local.folder.glob("waits-*"))) == 2)
    assert local.report("tuned", "list")["files"] == []
    if victim == "node":
        node = local.cluster.nodes[1]
        node.kill_agent()
        for pid in local.processes():
            with contextlib.suppress(OSError):
                if bytes(node.state_dir) in Path(f"/proc/{pid}/environ").read_bytes():
                    os.kill(pid, signal.SIGKILL)
        gate.unlink()
        node.start_agent()
    elif victim == "controller":
        local.cluster.kill_controller()
        gate.unlink()
        local.cluster.start_controller()
    else:
        local.sparkd("tune", "stop", "t")
        local.assert_nothing_runs()
        gate.unlink()
        assert "Going on with t" in tune(local, "--no-bench", "-d").stderr
    local.sparkd("tune", "wait", "t")
    assert published(local) == OPTIMUM
    timings = [it[1:] for it in searched(local)]
    assert len(timings) == len(set(timings)) == 41 * 3


def test_a_node_whose_gpu_fails_loses_no_config(local):
    broken = ["-e", "FAKE_TUNER_BROKEN=2"]
    report = json.loads(tune(local, "--no-bench", "--json", *broken).stdout)
    assert published(local) == OPTIMUM
    assert [it["timings"] > 0 for it in report["tuning"]["nodes"]] == [True, False]


def test_nothing_is_tuned_that_would_not_be_read(local):
    assert_explains(tune(local, "-o", "moe_backend=marlin", check=False), 2, "only Triton's")
    assert_explains(tune(local, "-e", "FAKE_MOE_BACKEND=MARLIN", check=False), 1, "chose the MoE back end MARLIN")
    local.sparkd("tune", "rm", "t")
    assert_explains(tune(local, "--tp", "1", check=False), 1, f"looks for {NAME}", "would write E=8,N=512,")
    local.sparkd("tune", "rm", "t")
    local.assert_nothing_runs()
    assert not (local.folder / "timings").exists()
    local.run()
    assert_explains(tune(local, check=False), 1, "no node is idle")


def test_an_export_has_both_layouts_and_each_engine_gets_its_own(local):
    name = "E=8,N=256,device_name=NVIDIA_GB10,dtype=fp8_w8a8,block_shape=[128,128].json"
    spaced = "configs/triton_3_6_0/" + name.replace("128,128", "128, 128")
    local.sparkd("tuned", "add", local.write(name, json.dumps(OPTIMUM)))
    out = local.folder / "out"
    assert local.report("tuned", "export", out)["written"] == [f"{out}/sglang/{spaced}", f"{out}/vllm/{name}"]
    assert list(json.loads((out / "sglang" / spaced).read_text())) == ["1", "4096", "64"]

    assert [it["name"] for it in local.report("tuned", "add", out)["files"]] == [name, spaced]
    for runtime, variable, wanted in (
        ("sglang", "SGLANG_MOE_CONFIG_DIR", spaced),
        ("vllm", "VLLM_TUNED_CONFIG_FOLDER", name),
    ):
        recipe = local.write("r.yaml", f"model: fake/model\nruntime: {runtime}\n")
        listing = ["bash", "-c", f'cd "${variable}" && find * -type f']
        assert local.sparkd("job", "run", recipe, *local.options, "--", *listing).stdout.splitlines() == [wanted]

    (out / "vllm" / name).write_text("mine")
    assert_explains(local.sparkd("tuned", "export", out, check=False), 2, "--force")
