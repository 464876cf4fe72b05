"""Serve a small real model with vLLM at TP=2 on a two-node cluster on this machine, or remove that cluster."""

import argparse
import contextlib
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from lab import (
    MODEL,
    Cluster,
    LabError,
    Mode,
    cache_dir,
    choose_mode,
    fetch,
    listen_arguments,
    vllm_arguments,
)
from lab.cache import cache_lock
from lab.console import say
from lab.locks import locked

ROOT = Path(__file__).resolve().parents[1]
BINARY = ROOT / "build/sparkd"
FOLDER = Path(f"/var/tmp/sparkd-demo-{os.geteuid()}")

RECIPE = Path("recipes/cpu/distilgpt2.yaml")
MOD = "mods/chat-template"
QUESTION = "What is the best thing about the sea?"
CHAT = {"model": MODEL, "messages": [{"role": "user", "content": QUESTION}], "max_tokens": 24, "temperature": 0}

LAUNCH_TIMEOUT_S = 1800
START_REMEDY = "see the output above; SPARKD_LAB_MODE=local tries the simplest form of the demo"


def up() -> None:
    if not BINARY.exists():
        raise LabError(f"{BINARY} has not been built", "run `make demo`, which builds it first")
    if earlier := find_cluster():
        say("Removing the earlier demo cluster")
        earlier.tear_down()
    say("Finding out what this machine allows")
    choice = choose_mode()
    say(f"Mode {choice.mode}: {choice.mode.description}.\n{choice.reason}".strip())
    engine = vllm_arguments(choice.mode, model=None)

    say("Starting a controller and two agents. Neither node has the model yet")
    cluster = Cluster(FOLDER, choice.mode, BINARY, empty=True, real_hub=True)
    make_private_folder()
    with contextlib.ExitStack() as on_failure:
        on_failure.enter_context(cluster)
        show(cluster, "run", str(RECIPE), "--tp", "2", "--apply-mod", MOD, *engine, *listen_arguments(choice.mode))
        key = cluster.sparkd("key", "create", "demo").stdout.strip()
        chat(cluster, key)
        show(cluster, "status")
        show(cluster, "model", "list")
        explain(cluster, key)
        on_failure.pop_all()


def down() -> None:
    if cluster := find_cluster():
        cluster.tear_down()
        say("The demo cluster is removed.")
    else:
        say("No demo cluster is up.")
    say(f"Downloads are kept in {cache_dir()} for the next time. Delete that folder to free the space.")


def find_cluster() -> Cluster | None:
    if not os.path.lexists(FOLDER):
        return None
    check_folder_is_ours()
    return Cluster.load(FOLDER)


def make_private_folder() -> None:
    FOLDER.mkdir(mode=0o700, exist_ok=True)
    check_folder_is_ours()


def check_folder_is_ours() -> None:
    """Anyone can create a name in /var/tmp, and the folder says which programs to run and to end."""
    if FOLDER.is_symlink() or FOLDER.stat().st_uid != os.geteuid():
        raise LabError(f"{FOLDER} is not a folder of this user's", "remove it, then try again")


def show(cluster: Cluster, *arguments: str) -> None:
    """Run the client with its output on the user's terminal."""
    say(f"\n$ sparkd {shlex.join(arguments)}")
    try:
        result = subprocess.run([BINARY, *arguments], env=cluster.env, cwd=ROOT, check=False, timeout=LAUNCH_TIMEOUT_S)
    except subprocess.TimeoutExpired as error:
        raise LabError(f"`sparkd {arguments[0]}` did not end within {LAUNCH_TIMEOUT_S} s", START_REMEDY) from error
    if result.returncode != 0:
        raise LabError(f"`sparkd {arguments[0]}` ended with status {result.returncode}", START_REMEDY)


def chat(cluster: Cluster, key: str) -> None:
    say(f"\nA chat completion from {MODEL}, through the gateway. The model has no chat template: the mod supplied one.")
    reply = fetch(f"http://{cluster.gateway}/v1/chat/completions", CHAT, headers={"Authorization": f"Bearer {key}"})
    if reply.status != 200:
        raise LabError(f"the chat request got HTTP {reply.status}: {reply.text}", f"check that {MOD} is unchanged")
    answer = json.loads(reply.text)["choices"][0]["message"]["content"]
    say(f"  user:      {QUESTION}")
    say(f"  assistant: {' '.join(answer.split())}")


def explain(cluster: Cluster, key: str) -> None:
    sparkd = shlex.quote(os.path.relpath(BINARY))
    web = cluster.web_access()
    engines = [it for it in cluster.nodes if cluster.mode is Mode.ISOLATED]
    dockers = "".join(f"\n  docker -H unix://{it.docker_socket} ps" for it in engines)
    say(f"""
The cluster is still running. This link opens its console once, in a browser on this machine, which will warn of the
lab's own certificate:

  {cluster.console_link("--ttl", "1h")}

To look around{" (as root)" if cluster.mode.has_namespaces else ""}:

  export SPARKD_SOCKET={cluster.socket}
  {sparkd} status
  {sparkd} top
  {sparkd} page
  {sparkd} logs -f {RECIPE.stem}
  {sparkd} events{dockers}
  {sparkd} gateway
  {sparkd} chat {RECIPE.stem} --max-tokens 50
  curl --noproxy '*' http://{web["address"]}/metrics -H 'Authorization: Bearer {web["token"]}'
  curl --noproxy '*' http://{cluster.gateway}/v1/chat/completions -H 'Authorization: Bearer {key}' \\
    -d {shlex.quote(json.dumps(CHAT))}

`make demo-stop` removes it all.""")


def main() -> int:
    actions = {"up": up, "down": down}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=actions)
    action = actions[parser.parse_args().action]
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # Clean up as for Ctrl-C.
    try:
        with locked(cache_lock("demo")):
            action()
    except (LabError, OSError) as error:
        print(f"demo: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("demo: interrupted", file=sys.stderr)
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main())
