"""One QEMU process. A saved state is a folder with each machine's disk and memory, and is never changed again."""

import json
import socket
import subprocess
from pathlib import Path
from typing import Any

from ..commands import installed, run
from ..errors import LabError
from ..later_suites import install_backports
from ..waiting import wait_until
from .network import INTERFACES, mac, tap

MEMORY_MIB = 2048
# The emulated links are slow, and sparkd judges a link by the speed that it names.
_LINK_MBPS = 10
# Each device and each safeguard of the kernel costs an emulated processor seconds at every boot.
_MACHINE = "q35,sata=off,smbus=off,i8042=off,vmport=off"
_FOR_SPEED = "mitigations=off norandmaps nokaslr init_on_alloc=0 audit=0 cryptomgr.notests tsc=reliable"


def install_qemu() -> None:
    """Debian 12's own QEMU cannot be installed beside a backported qemu-img, which some machines come with."""
    if not installed("qemu-system-x86_64") or not installed("qemu-img"):
        install_backports("qemu-system-x86", "qemu-utils")


class Qemu:
    """Starts paused, either before its boot or where the saved state was left."""

    def __init__(self, number: int, base: Path, saved: Path | None, folder: Path) -> None:
        self.name = f"spark-{number}"
        self._disk = folder / f"{self.name}.qcow2"
        backing = ["-F", "qcow2", "-b", str(saved / self._disk.name)] if saved else ["-F", "raw", "-b", f"{base}/disk"]
        run(["qemu-img", "create", "-f", "qcow2", *backing, self._disk])
        ours, theirs = socket.socketpair()
        argv = ["qemu-system-x86_64", "-nodefaults", "-display", "none", "-S", "-machine", _MACHINE, "-accel", "tcg"]
        argv += ["-cpu", "qemu64", "-smp", "1", "-m", str(MEMORY_MIB), "-device", "virtio-rng-pci"]
        argv += ["-drive", f"file={self._disk},if=virtio,cache=unsafe", "-serial", f"file:{folder}/{self.name}.console"]
        argv += ["-chardev", f"socket,id=qmp,fd={theirs.fileno()}", "-mon", "chardev=qmp,mode=control"]
        argv += ["-kernel", f"{base}/kernel", "-initrd", f"{base}/initrd", "-append"]
        argv += [f"root=/dev/vda console=ttyS0 quiet {_FOR_SPEED} systemd.hostname={self.name}"]
        for it in INTERFACES:
            speed = f",speed={_LINK_MBPS},duplex=full" if it else ""
            argv += ["-netdev", f"tap,id=link{it},ifname={tap(number, it)},script=no,downscript=no"]
            argv += ["-device", f"virtio-net-pci,netdev=link{it},mac={mac(number, it)},romfile={speed}"]
        if saved:
            argv += ["-incoming", f"exec:cat {saved}/{self.name}.memory"]
        with theirs, ours:
            self._process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
            self._monitor = ours.makefile("rw")
        self._monitor.readline()
        self.command("qmp_capabilities")
        wait_until(lambda: self.command("query-status")["status"] != "inmigrate", 120)

    def command(self, name: str, /, **arguments: Any) -> Any:
        print(json.dumps({"execute": name, "arguments": arguments}), file=self._monitor, flush=True)
        for reply in map(json.loads, self._monitor):
            if "return" in reply:
                return reply["return"]
            if "error" in reply:
                raise LabError(f"QEMU refuses {name}: {reply['error']['desc']}")
        raise LabError(f"the QEMU of {self.name} has ended")

    def save_and_end(self, saved: Path) -> None:
        self.command("migrate-set-parameters", **{"max-bandwidth": 1 << 40})
        self.command("migrate", uri=f"exec:cat > {saved}/{self.name}.memory")
        if not wait_until(lambda: self.command("query-migrate")["status"] == "completed", 120):
            raise LabError(f"the memory of {self.name} has not been saved in {saved}", "check the free disk space")
        self._process.terminate()
        self._process.wait()
        run(["mv", self._disk, saved], timeout=300)

    def end(self) -> None:
        self._process.kill()
        self._process.wait()
        self._monitor.close()
        self._disk.unlink(missing_ok=True)
