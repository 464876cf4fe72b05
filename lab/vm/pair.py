"""Two virtual machines on one LAN, with a cable between their first ports. The head has NetworkManager."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from .machine import Machine
from .network import DhcpServer

NUMBERS = range(1, 3)

T = TypeVar("T")


class Pair:
    """A `with` block boots the machines from the `base` disk, or resumes them from a `saved` state."""

    def __init__(self, base: Path, saved: Path | None, folder: Path) -> None:
        self._base, self._saved, self._folder = base, saved, folder
        self.machines: list[Machine] = []

    def __enter__(self) -> "Pair":
        self._dhcp = DhcpServer(self._folder, NUMBERS)
        try:
            for number in NUMBERS:
                self.machines.append(Machine(number, self._base, self._saved, self._folder))
            self.head, self.worker = self.machines
            for machine in self.machines:
                machine.plug(0)
                machine.power_on()
            self.on_both(Machine.await_boot)
            if not self._saved:
                self.head.use_network_manager()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        for machine in self.machines:
            machine.hang_up()
            machine.qemu.end()
        self._dhcp.stop()

    def on_both(self, action: Callable[[Machine], T]) -> list[T]:
        with ThreadPoolExecutor() as pool:
            return list(pool.map(action, self.machines))

    def renumber(self, machine: Machine, address: str) -> None:
        """Have the machine ask for a lease anew, as after a restart of the router, and give it this address."""
        self._dhcp.assign(machine.number, address)
        ask = "nmcli connection up netplan-enP7s7" if machine is self.head else "networkctl reconfigure enP7s7"
        machine.run(f"sudo systemd-run --on-active=3 --timer-property=AccuracySec=1 {ask}")
        machine.hang_up()
        machine.address = address
        machine.await_boot()

    def save(self, saved: Path) -> None:
        """End the machines, and keep their state in a new folder."""
        saved.mkdir()
        for machine in self.machines:
            machine.hang_up()
        for machine in self.machines:
            machine.qemu.command("stop")
        for machine in self.machines:
            machine.qemu.save_and_end(saved)
