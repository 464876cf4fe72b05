"""The mods that come with sparkd. test_real_engines.py runs the mods that need a real engine."""

import ctypes
import json
import mmap
import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from harness import FAKE_ENGINE, ROOT, Harness, assert_explains, eventually, or_skip
from lab import MODEL, vllm_arguments


def mod(name, **variables):
    return ["--apply-mod", ROOT / "mods" / name, *(word for it in variables.items() for word in ("-e", "=".join(it)))]


def files_read(harness):
    return [text for rank in harness.ranks() for text in rank["files"].values()]


def shared_folder(harness, folder):
    """Returns the options that show a folder to the ranks at the same path."""
    return ["-v", f"{folder}:{folder}"] if harness.docker else []


def cached_pages(path):
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as mapped:
        pages = ctypes.create_string_buffer(len(mapped) // mmap.PAGESIZE)
        start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(mapped)))
        assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(mapped)), pages) == 0
        return sum(page & 1 for page in pages.raw)


def test_model_config_patches_a_copy(either):
    original = '{"kept": 1, "gone": 2, "text_config": {"a": 1, "b": 2}}'
    folder = either.write("model/config.json", original).parent
    either.write("model/tokenizer.json", "linked")
    patch = '{"gone": null, "text_config": {"b": [3]}}'
    read = "FAKE_READ=$SPARKD_MODS/model-config/model/config.json:$SPARKD_MODS/model-config/model/tokenizer.json"
    options = [*shared_folder(either, folder), "-e", f"MOD_CONFIG_SOURCE={folder}", "-e", read]
    either.run(*options, *mod("model-config", MOD_CONFIG_PATCH=patch))
    texts = files_read(either)
    assert [json.loads(it) for it in texts[::2]] == [{"kept": 1, "text_config": {"a": 1, "b": [3]}}] * 2
    assert texts[1::2] == ["linked"] * 2
    assert (folder / "config.json").read_text() == original


def test_model_config_finds_the_model_in_the_cache(harness):
    patch = mod("model-config", MOD_CONFIG_PATCH='{"n_ctx": 7}')
    assert_explains(harness.run(*patch, "-o", "model=fake/absent", check=False), 1, "download the model on this node")
    or_skip("a model in the cache", vllm_arguments, harness.cluster.mode)
    harness.run(*patch, "-o", f"model={MODEL}", "-e", "FAKE_READ=$SPARKD_MODS/model-config/model/config.json")
    assert [(it["model_type"], it["n_ctx"]) for it in map(json.loads, files_read(harness))] == [("gpt2", 7)] * 2


def test_require_python_stops_a_launch_only_for_what_is_missing(harness):
    for wanted, message in (("absent", "lacks absent"), ("os:absent", "lacks os:absent"), ("sys:gettrace()", "false")):
        result = harness.run(*mod("require-python", MOD_REQUIRE_PYTHON=f"json {wanted}"), check=False)
        assert_explains(result, 1, "mod require-python exited", message)
    harness.run(*mod("require-python", MOD_REQUIRE_PYTHON="json os:path os:getpid()"))
    assert harness.complete().status == 200


def test_pip_install_installs_into_the_engines_environment(cluster, tmp_path):
    harness = Harness(cluster, tmp_path, docker=False)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    wheel = tmp_path / "extra-1-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("extra.py", "# Installed.")
        archive.writestr("extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1\n")
        archive.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr("extra-1.dist-info/RECORD", "")
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    options = ["-e", f"PATH={tmp_path}/venv/bin:{FAKE_ENGINE}:/usr/bin:/bin", "-e", f"FAKE_READ={packages}/extra.py"]
    harness.run("--solo", *options, *mod("pip-install", MOD_PIP_INSTALL=f"--no-index {wheel}"))
    assert files_read(harness) == ["# Installed."]


def test_vllm_pr_patches_the_package_once_and_refuses_compiled_code(local):
    def diff(*paths):
        return "".join(
            f"diff --git a/{it} b/{it}\n--- a/{it}\n+++ b/{it}\n@@ -1 +1 @@\n-# old\n+# new\n" for it in paths
        )

    package = local.write("packages/vllm/__init__.py", "# old\n")
    python = local.write("1.diff", diff("tests/test_it.py", "vllm/__init__.py")).as_uri()
    compiled = local.write("2.diff", diff("vllm/__init__.py", "csrc/it.cu")).as_uri()
    options = ["--solo", "-e", f"PYTHONPATH={package.parents[1]}"]
    refused = local.run(*options, *mod("vllm-pr", MOD_VLLM_PRS=compiled), check=False)
    assert_explains(refused, 1, "changes compiled code", "sparkd image build")
    assert package.read_text() == "# old\n"
    local.run(*options, *mod("vllm-pr", MOD_VLLM_PRS=f"{python} {python}"))
    assert package.read_text() == "# new\n"
    assert "already" in local.sparkd("logs", "demo").stdout


def test_drop_model_cache_keeps_dropping(either):
    weights = either.cluster.folder / "weights/model.bin"  # The test's own folder may be in memory.
    weights.parent.mkdir(exist_ok=True)
    dropper = mod("drop-model-cache", MOD_DROP_FOLDER=str(weights.parent), MOD_DROP_INTERVAL_S="1")
    with weights.open("wb") as file:
        file.write(os.urandom(4 << 20))
        os.fsync(file)
    assert cached_pages(weights) > 0
    either.run(*shared_folder(either, weights.parent), *dropper)
    eventually(lambda: cached_pages(weights) == 0)
    weights.read_bytes()
    eventually(lambda: cached_pages(weights) == 0)
    either.sparkd("stop", "demo")
    either.assert_nothing_runs()


def test_memory_floor_kills_the_engine_only_below_the_floor(either):
    either.run(*mod("memory-floor", MOD_MEMORY_FLOOR_GIB="1"))
    assert either.complete().status == 200
    result = either.run(*mod("memory-floor", MOD_MEMORY_FLOOR_GIB="999999"), "-e", "FAKE_START_DELAY=600", check=False)
    assert_explains(result, 1, "less than 999999 GiB is available")


def test_tuned_moe_fills_the_recipes_own_folder(harness):
    name = "E=256,N=512,device_name=NVIDIA_GB10.json"
    harness.recipe.write_text(harness.recipe.read_text() + "env: {VLLM_TUNED_CONFIG_FOLDER: $SPARKD_MODS/own}\n")
    read = ("-e", f"FAKE_READ=$VLLM_TUNED_CONFIG_FOLDER/{name}")
    harness.run(*mod("tuned-moe"), *read)
    assert "holds no tuned files" in harness.sparkd("logs", "demo").stdout

    filled = shutil.copytree(ROOT / "mods/tuned-moe", harness.folder / "tuned-moe")
    (filled / name).write_text("{}")
    harness.run("--apply-mod", filled, *read)
    assert files_read(harness) == ["{}"] * 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (mod("cpu-ray"), "PYTHONPATH: $SPARKD_MODS/cpu-ray"),
        (mod("drop-model-cache", MOD_DROP_INTERVAL_S="soon"), "not a whole number of seconds"),
        (mod("memory-floor", MOD_MEMORY_FLOOR_GIB="6G"), "not a whole number of GiB"),
        (mod("model-config", MOD_CONFIG_PATCH="{a: 1}"), "is not JSON"),
        (mod("ollama-import", MOD_OLLAMA_NAME="a", MOD_OLLAMA_FILE="/absent/*.gguf"), "0 files match"),
        (mod("pip-install"), "name the packages"),
    ],
    ids=lambda it: it[1].name if isinstance(it, list) else "",
)
def test_a_mod_names_the_setting_that_is_wrong(harness, arguments, message):
    assert_explains(harness.run(*arguments, check=False), 1, message)
