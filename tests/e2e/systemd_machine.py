"""A machine with systemd, sudo and sshd: a container on the network of one of a lab's nodes."""

import json
import re
import subprocess

from harness import eventually
from lab.image import base_image

USER = "owner"
_PACKAGES = ("systemd", "systemd-sysv", "dbus", "sudo", "openssh-server", "man-db", "procps", "curl")
# With its own cgroup namespace, systemd sees and changes only the container's groups.
_BOOT = """for it in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do mount -o remount,bind,rw "$it"; done
exec /sbin/init"""
_SET_UP = f"""
useradd --create-home --shell /bin/bash {USER}
echo '{USER} ALL=(ALL) NOPASSWD: ALL' > /etc/sudoers.d/{USER}
echo "127.0.1.1 $(hostname)" >> /etc/hosts
"""


def image_for(package):
    """Returns an image with systemd and the package's dependencies, since the nodes can reach no mirror."""
    depends = subprocess.check_output(["dpkg-deb", "--field", package, "Depends"], text=True)
    names = set(re.findall(r"(?:^|, )([\w.+-]+)", depends))
    # debootstrap knows no virtual packages.
    installed = subprocess.check_output(["dpkg-query", "--show", "--showformat=${Package} ${Provides}\n"], text=True)
    real = {line.split()[0] for line in installed.splitlines() if names.intersection(re.split("[ ,]", line))}
    return base_image(*_PACKAGES, *sorted(real))


class SystemdMachine:
    def __init__(self, node, image, folders):
        """`folders` of this machine appear read-only at the same paths."""
        self.node = node
        self.address = node.address
        self.name = node.name.replace("spark", "machine")
        if node.docker("image", "inspect", "with-systemd", check=False).returncode != 0:
            node.docker("import", image, "with-systemd", timeout=600)
        options = [
            "--network=host",
            "--cap-add=SYS_ADMIN",
            "--cap-add=NET_ADMIN",
            "--cgroupns=private",
            "--env=container=docker",
        ]
        options += ["--security-opt=apparmor=unconfined", "--tmpfs=/run", "--tmpfs=/run/lock", "--shm-size=2g"]
        options += [f"--volume={it}:{it}:ro" for it in folders]
        node.docker(
            "run", "-d", f"--name={self.name}", f"--hostname={self.name}", *options, "with-systemd", "sh", "-c", _BOOT
        )
        self._await_boot()
        self.root(_SET_UP)

    def root(self, script, check=True, timeout=120):
        return self.node.docker("exec", self.name, "bash", "-ec", script, check=check, timeout=timeout)

    def user(self, script, check=True, timeout=120):
        argv = ["exec", f"--user={USER}", f"--workdir=/home/{USER}", self.name, "bash", "-ec", script]
        return self.node.docker(*argv, check=check, timeout=timeout)

    def status(self):
        return json.loads(self.user("sparkd status --json").stdout)

    def unit(self, role, name):
        return self.root(f"systemctl show --value --property={name} sparkd-{role}").stdout.strip()

    def engines(self):
        return self.root("pgrep -f 'fake_engine/vllm [s]erve' || true").stdout.split()

    def let_in(self, other):
        """Lets the other machine's user log in here over SSH."""
        key = other.user("mkdir -p .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; cat .ssh/*.pub")
        self.user(f"mkdir -p .ssh; echo '{key.stdout}' >> .ssh/authorized_keys")
        other.user(f"ssh-keyscan {self.address} >> .ssh/known_hosts")

    def reboot(self):
        self.node.docker("kill", self.name)
        self.node.docker("start", self.name)
        self._await_boot()

    def remove(self):
        self.node.docker("rm", "--force", self.name)

    def _await_boot(self):
        up = ("running", "degraded")
        eventually(lambda: self.root("systemctl is-system-running", check=False).stdout.strip() in up, 90)
