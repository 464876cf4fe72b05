"""A virtual machine as its owner has it: a shell over SSH, a power switch, and two ports for the cable."""

import shlex
import time
from pathlib import Path

from ..commands import Argument, Result, run
from ..errors import LabError
from ..waiting import wait_until
from .network import TWINS_OF_PORT, first_address
from .qemu import Qemu

_BOOT_TIMEOUT_S = 600


class Machine:
    def __init__(self, number: int, base: Path, saved: Path | None, folder: Path) -> None:
        self.number = number
        self.address = first_address(number)
        self.qemu = Qemu(number, base, saved, folder)
        self.name = self.qemu.name
        self._key = base / "key"
        self._shared_connection = folder / f"{self.name}.ssh"

    def run(self, script: str, *, check: bool = True, timeout: float = 300) -> Result:
        """Run the script as the user `owner`, who may use sudo."""
        return run(self.ssh(f"bash -ec {shlex.quote(script)}"), check=check, timeout=timeout)

    def ssh(self, *words: str) -> list[Argument]:
        return ["ssh", *self._options(self._shared_connection), f"owner@{self.address}", *words]

    def accepts_login(self, timeout: float = 60) -> bool:
        """Whether a new SSH connection succeeds."""
        argv: list[Argument] = ["ssh", *self._options("none"), f"owner@{self.address}", "true"]
        return run(argv, check=False, timeout=timeout).returncode == 0

    def put(self, *files: Path) -> None:
        """Copy files or folders into the owner's home."""
        run(["scp", "-Or", *self._options(self._shared_connection), *files, f"owner@{self.address}:"], timeout=600)

    def plug(self, port: int | None) -> None:
        """Put this end of the cable into that port, or pull it out."""
        for number, twins in enumerate(TWINS_OF_PORT):
            for twin in twins:
                self.qemu.command("set_link", name=f"link{twin}", up=number == port)

    def cut_power(self) -> None:
        """Whatever the kernel has not written to the disk is lost."""
        self.qemu.command("stop")
        self.qemu.command("system_reset")
        self.hang_up()

    def power_on(self) -> None:
        self.qemu.command("cont")

    def reboot(self) -> None:
        """Begin an orderly reboot, and return once the machine takes no more logins."""
        self.run("sudo systemctl reboot", check=False)
        self.hang_up()
        wait_until(lambda: not self.accepts_login(), _BOOT_TIMEOUT_S, 1)

    def use_network_manager(self) -> None:
        """Give netplan to NetworkManager, as DGX OS does. The disk comes with systemd-networkd."""
        file = "/etc/netplan/00-renderer.yaml"
        setting = "network: {version: 2, renderer: NetworkManager}"
        self.run(f"echo '{setting}' | sudo install -m 600 /dev/stdin {file}; sudo systemctl enable NetworkManager")
        self.reboot()
        self.await_boot()
        self.run("nmcli connection show --active netplan-enP7s7; ! systemctl is-active systemd-networkd")

    def await_boot(self) -> None:
        if not wait_until(
            lambda: self.qemu.command("query-status")["running"] and self.accepts_login(), _BOOT_TIMEOUT_S, 2
        ):
            raise LabError(f"{self.name} takes no login at {self.address}", f"read {self.name}.console")
        # The machines have no NTP. The first command opens the shared connection, so that the second is on time.
        self.run("sudo true")
        self.run(f"sudo date --set=@{time.time()}")

    def hang_up(self) -> None:
        run(self.ssh("-O", "exit"), check=False)

    def _options(self, control_path: Argument) -> list[Argument]:
        settings = ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null", "LogLevel=ERROR"]
        settings += ["ConnectTimeout=30", "ControlMaster=auto", "ControlPersist=yes", f"ControlPath={control_path}"]
        # The usual key exchange and cipher are slow on an emulated processor.
        settings += ["KexAlgorithms=curve25519-sha256", "Ciphers=chacha20-poly1305@openssh.com"]
        return ["-F", "/dev/null", "-i", self._key, *(f"-o{it}" for it in settings)]
