"""Runs one tool against a server. Leaves result.json, which holds the tool's own report, and the tool's log."""

import argparse
import functools
import http.server
import importlib.metadata
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.parse
from pathlib import Path

from ask import Json, Server, ask_prompts
from job import HERE, JobError, output, run_job, say
from trial import run_trial

LLAMA_BENCHY = "llama-benchy==0.4.0"
SHAREGPT = ("anon8231489123/ShareGPT_Vicuna_unfiltered", "ShareGPT_V3_unfiltered_cleaned_split.json")
# llama-benchy takes the API key only as a flag. Any user can read a command line, so this adds it inside the process.
START_LLAMA_BENCHY = """\
import os, site, sys
site.setquit()
sys.path += filter(None, [sys.argv.pop(1)])
sys.argv += ["--api-key", os.environ.get("OPENAI_API_KEY") or "EMPTY"]
from llama_benchy.__main__ import main
main()
"""
# Each key is what a tool prints when it gives up, and its value is the remedy to show.
REMEDIES = {
    "coherence test failure": "it did not name France's capital; begin again with `-- --skip-coherence`",
    "Error downloading or processing book": "the node cannot fetch its text; give any long one with --book FILE",
    "chat template": "the model needs a chat template, such as that of `--apply-mod chat-template`",
    "Error loading tokenizer": "name the model's tokenizer with `-- --tokenizer ORG/NAME`",
    "error: unrecognized arguments": "what follows `--`, and a recipe's `benchmark`, must be flags of the tool",
}


def tools_folder() -> Path:
    """Returns the node's folder for installed tools, which outlasts the job."""
    mounted = Path("/cache/sparkd-tools")
    folder = mounted if mounted.is_dir() else Path.home() / ".cache/sparkd-tools"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def value_of(flag: str, words: list[str]) -> str:
    return words[words.index(flag) + 1] if flag in words[:-1] else ""


def run_tool(name: str, argv: list[str], **variables: str) -> str:
    """Runs the tool, copies its output to the logs with the API key masked, and returns that output."""
    env = {**os.environ, "PYTHONUNBUFFERED": "1", **variables}
    lines = []
    with (
        subprocess.Popen(
            argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace"
        ) as tool,
        output("log.txt").open("a", buffering=1, encoding="utf-8") as log,
    ):
        for line in tool.stdout or []:
            lines.append(line.replace(key, "***") if (key := env.get("OPENAI_API_KEY")) else line)
            log.write(lines[-1])
            print(lines[-1], end="", flush=True)
    text = "".join(lines)
    if tool.returncode < 0:
        sys.exit(128 - tool.returncode)
    if tool.returncode > 0:
        remedy = next((it for sign, it in REMEDIES.items() if sign in text), "")
        last_line = text.strip().rpartition("\n")[2].removeprefix("-c: ")
        raise JobError(f"{name} has failed: {last_line[:300]}", remedy)
    return text


def install_llama_benchy() -> Path:
    """Installs llama-benchy into a folder of its own, so that the image's packages stay as they are."""
    folder = tools_folder() / f"{LLAMA_BENCHY}-{sys.implementation.cache_tag}-{platform.machine()}"
    if folder.exists():
        return folder
    say(f"installing {LLAMA_BENCHY}, once for this node")
    remedy = "the node must reach a package index, with pip or uv; or give a --tool-image that has llama-benchy"
    if importlib.util.find_spec("pip"):
        installer = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    elif shutil.which("uv"):
        installer = ["uv", "pip", "install", "--quiet", "--python", sys.executable]
    else:
        raise JobError("the image has neither llama-benchy, nor pip or uv", remedy)
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        # NVIDIA's images tie pip to their own versions.
        run_tool("installing llama-benchy", [*installer, "--target", str(partial), LLAMA_BENCHY], PIP_CONSTRAINT="")
    except JobError as failure:
        raise JobError(failure.args[0], remedy) from None
    return partial.rename(folder)


def serve_book() -> str:
    """Serves book.txt on loopback and returns its URL, since llama-benchy takes its text only from a URL."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=str(HERE))
    http.server.SimpleHTTPRequestHandler.extensions_map[".txt"] = "text/plain; charset=utf-8"
    server = http.server.HTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/book.txt"


def model_arguments(server: Server, words: list[str]) -> list[str]:
    model = os.environ.get("SPARKD_SERVED_MODEL") or server.name
    arguments = ["--model", model, "--served-model-name", server.name]
    folder = Path(os.environ.get("SPARKD_MODEL_PATH") or model).expanduser()
    if "--model" not in words and any((folder / it).exists() for it in ("tokenizer.json", "tokenizer_config.json")):
        arguments += ["--tokenizer", str(folder)]
    return arguments


def run_llama_benchy(server: Server, options: argparse.Namespace, scratch: Path) -> Json:
    packages = "" if importlib.util.find_spec("llama_benchy") else str(install_llama_benchy())
    argv = [sys.executable, *(["-I", "-S", "-u"] if packages else []), "-c", START_LLAMA_BENCHY, packages]
    argv += ["--base-url", server.url, *model_arguments(server, options.words), "--runs", str(options.runs)]
    has_book = (HERE / "book.txt").exists()
    if has_book:
        argv += ["--book-url", serve_book()]
    if options.engine == "sglang":  # SGLang refuses this field in a streamed request.
        argv += ["--extra-body", "return_token_ids=false"]
    report, progress = output("llama-benchy.json"), scratch / "progress"
    argv += [*options.words, "--format", "json", "--save-result", str(report), "--emit-progress", str(progress)]
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    log = run_tool("llama-benchy", argv, HOME=str(scratch if has_book else tools_folder()))
    # llama-benchy's report leaves failed requests out, so they are taken from its progress events.
    events = map(json.loads, progress.read_bytes().splitlines())
    results = json.loads(report.read_bytes())
    notes = ["sizes were counted with GPT-2's tokenizer; give the model's with `-- --tokenizer ORG/NAME`"]
    return {
        "version": results["version"],
        "report": results,
        "errors": [it["error"] for it in events if it.get("error")],
        "notes": notes if "Falling back to 'gpt2'" in log else [],
    }


def fetch_sharegpt() -> str:
    say("fetching ShareGPT into the node's cache")
    try:
        return str(importlib.import_module("huggingface_hub").hf_hub_download(*SHAREGPT, repo_type="dataset"))
    except Exception as error:
        raise JobError(
            f"ShareGPT cannot be fetched: {error}"[:300], "mount a copy with -v, and add `-- --dataset-path FILE`"
        ) from None


def run_vllm_bench(server: Server, options: argparse.Namespace, scratch: Path) -> Json:
    if not shutil.which("vllm"):
        raise JobError("the image has no `vllm`", "name one that has with --tool-image")
    words = options.words
    argv = ["vllm", "bench", "serve", "--base-url", server.url.removesuffix("/v1"), *model_arguments(server, words)]
    if value_of("--dataset-name", words) == "sharegpt" and "--dataset-path" not in words:
        argv += ["--dataset-path", fetch_sharegpt()]
    if value_of("--backend", words) == "openai-chat":
        argv += ["--endpoint", "/v1/chat/completions"]
    reports = []
    errors = []
    for run in range(options.runs):
        report = scratch / f"vllm-bench-{run + 1}.json"
        saving = ["--save-result", "--save-detailed", "--result-dir", str(scratch), "--result-filename", report.name]
        run_tool(
            "vllm bench serve", [*argv, "--disable-tqdm", "--seed", str(options.first_seed + run), *words, *saving]
        )
        results = json.loads(report.read_bytes(), parse_constant=lambda _: None)
        errors += [it.strip().rpartition("\n")[2] for it in results.get("errors", []) if it]
        # The report's lists hold each request's data and run to many megabytes, so they are dropped.
        reports.append({key: value for key, value in results.items() if not isinstance(value, list)})
        output(report.name).write_text(json.dumps(reports[-1], indent=2))
    try:
        version = importlib.metadata.version("vllm")
    except ImportError:
        version = ""
    return {"version": version, "report": reports, "errors": errors, "notes": []}


def find_server(url: str, words: list[str]) -> Server:
    server = Server(url or os.environ["OPENAI_BASE_URL"], value_of("--served-model-name", words))
    # Requests bypass any proxy, which would otherwise be measured too.
    own = filter(None, [os.environ.get("no_proxy"), "127.0.0.1", urllib.parse.urlsplit(server.url).hostname])
    os.environ["no_proxy"] = os.environ["NO_PROXY"] = ",".join(own)
    server.name = (
        server.name or os.environ.get("SPARKD_SERVED_NAME") or value_of("--model", words) or server.only_model()
    )
    return server


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("tool", choices=["llama-benchy", "vllm", "prompts", "load"])
    parser.add_argument("--runs", type=int, required=True)
    parser.add_argument("--first-seed", type=int, required=True)
    parser.add_argument("--url", required=True)
    parser.add_argument("--engine", required=True)
    dashes = sys.argv.index("--")
    options = parser.parse_args(sys.argv[1:dashes], argparse.Namespace(words=sys.argv[dashes + 1 :]))
    output("log.txt").touch()
    server = find_server(options.url, options.words)
    with tempfile.TemporaryDirectory() as scratch:
        if options.tool == "prompts":
            result = ask_prompts(server, options.runs)
        elif options.tool == "load":
            result = run_trial(server)
        else:
            result = (run_vllm_bench if options.tool == "vllm" else run_llama_benchy)(server, options, Path(scratch))
    # JSON has no NaN, and UTF-8 no lone surrogate.
    result = json.loads(json.dumps({**result, "model": server.name}), parse_constant=lambda _: None)
    output("result.json").write_text(json.dumps(result, indent=1, ensure_ascii=False), "utf-8", errors="replace")


if __name__ == "__main__":
    run_job(main)
