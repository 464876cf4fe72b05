"""The real sparkrun, and what it needs to use a lab's nodes."""

import contextlib
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from lab import Cluster, LabError, Node, apt, wait_until
from lab.cache import cached, download_environment, fingerprint
from lab.commands import SYSTEM_PATH, run
from lab.conda import conda_environment
from lab.packages import debian_files

SPARKRUN = "sparkrun==0.4.2"
# These variables spare sparkrun every wait for the network, which would flatter sparkd.
OFFLINE = ("--offline", "--no-auto-detect", "--no-sync-tuning", "--trust")

# sparkrun runs only on a Spark, and this machine's Docker has no GPU to give.
NVIDIA_SMI = """[[ $* =~ --query-gpu=([^ ]*) ]] || exit 0
sed -E 's/index/0/; s/name/NVIDIA GB10/; s/driver_version/580.95.05/; s/compute_cap/12.1/; s/uuid/GPU-0/
  s/[a-z_]+[.][a-z_.]+/[N\\/A]/g; s/,/, /g' <<<"${BASH_REMATCH[1]}\""""
DOCKER = """words=()
while (($#)); do
  case $1 in --gpus) shift ;; --gpus=*) ;; *) words+=("$1") ;; esac
  shift
done
exec {docker} "${{words[@]}}\""""
# In the node's own mount namespace, root is at home in the node's folder, and sshd has its account.
START_SSHD = """set -e
mount --bind "$1/passwd" /etc/passwd
mount -t tmpfs tmpfs /run && mkdir /run/sshd
exec "$2" -D -e -f "$1/sshd_config"
"""


def recent_python() -> Path:
    """sparkrun needs 3.12 or later."""
    ask = "import sys; assert sys.version_info >= (3, 12); print(sys.executable)"
    for program in filter(None, map(shutil.which, ("python3", "python3.12", "python3.13", "python3.14"))):
        if (result := run([program, "-c", ask], check=False)).returncode == 0:
            return Path(result.stdout.strip())
    return conda_environment("python=3.12") / "bin/python3.12"


def sparkrun_command() -> list[str]:
    python = recent_python()

    def install(target: Path) -> None:
        run([python, "-m", "venv", target], timeout=300, remedy=f"install the venv module of {python}")
        run([target / "bin/pip", "install", "--quiet", SPARKRUN], env=download_environment(), timeout=900)

    prefix = cached(f"sparkrun-{fingerprint(SPARKRUN, str(python))}", install)
    # The script's first line names the folder in which it was installed, which has been renamed since.
    return [str(prefix / "bin/python"), str(prefix / "bin/sparkrun")]


def configure(home: Path) -> None:
    (home / ".config/sparkrun").mkdir(parents=True)
    (home / ".config/sparkrun/registries.yaml").write_text("registries: []\n")


def _write_script(path: Path, text: str) -> None:
    path.write_text(f"#!/bin/bash\n{text}\n")
    path.chmod(0o755)


def _start_sshd(node: Node, folder: Path) -> subprocess.Popen[bytes]:
    server = debian_files("openssh-server", "libwrap0")
    own = node.folder / "sshd"
    own.mkdir()
    (own / "passwd").write_text(f"root::0:0::{node.home}:/bin/bash\nsshd:*:65534:65534::/run/sshd:/bin/false\n")
    (own / "sshd_config").write_text(
        f"HostKey {folder}/key\nAuthorizedKeysFile {folder}/key.pub\nStrictModes no\nPidFile none\nPrintLastLog no\n"
        f"SetEnv DOCKER_HOST={node.env['DOCKER_HOST']} PATH={folder}/shims:{SYSTEM_PATH}\n"
    )
    env = {"PATH": SYSTEM_PATH, "LD_LIBRARY_PATH": str(next(server.rglob("libwrap.so.0")).parent)}
    return node.popen(["sh", "-c", START_SSHD, "sh", own, server / "usr/sbin/sshd"], env=env, stderr=subprocess.DEVNULL)


@contextlib.contextmanager
def reaching(cluster: Cluster, folder: Path) -> Iterator[dict[str, str]]:
    """The environment in which sparkrun, on the first node, reaches both over SSH."""
    apt.provide("ssh", "openssh-client")
    apt.provide("rsync", "rsync")
    head = cluster.nodes[0]
    shims = folder / "shims"
    shims.mkdir()
    run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / "key"])
    trust = "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
    _write_script(shims / "ssh", f'exec {shutil.which("ssh")} -F none -i {folder}/key {trust} "$@"')
    _write_script(shims / "nvidia-smi", NVIDIA_SMI)
    _write_script(shims / "docker", DOCKER.format(docker=shutil.which("docker")))
    configure(head.home)
    with contextlib.ExitStack() as servers:
        for node in cluster.nodes:
            servers.callback(servers.enter_context(_start_sshd(node, folder)).terminate)
        logins = [[str(shims / "ssh"), it.address, "true"] for it in cluster.nodes]
        if not wait_until(lambda: all(head.run(it, check=False).returncode == 0 for it in logins), 20):
            raise LabError("the nodes' sshd lets nobody in")
        yield head.env | {"PATH": f"{shims}:{SYSTEM_PATH}", "HF_HUB_OFFLINE": "1", "SPARKRUN_NO_TELEMETRY": "1"}
