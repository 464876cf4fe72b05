"""The virtual machines' networks, in a network namespace that nothing leaves.

lan     198.18.0.0/24   The management network. This process is its DHCP server, its router and a third host.
cable   no addresses    Joins whichever ConnectX ports have their link up.
"""

import ctypes
import os
import signal
import subprocess
from pathlib import Path

from ..commands import environment, run
from ..errors import LabError

HOST_ADDRESS = "198.18.0.254"
# The interfaces of a machine, in the order of guest/etc/udev/rules.d: management, and then the twins of each port.
INTERFACES = range(5)
TWINS_OF_PORT = ((1, 2), (3, 4))

_CLONE_NEWNET = 0x40000000


def tap(machine: int, interface: int) -> str:
    return f"tap{machine}-{interface}"


def mac(machine: int, interface: int) -> str:
    return f"52:54:00:00:{interface:02}:{machine:02}"


def first_address(machine: int) -> str:
    return f"198.18.0.{machine}"


def enter_new_network(machines: range) -> None:
    """Move this thread, and all that it starts from now on, into the namespace. It ends with the last of them."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) != 0:
        raise LabError(f"cannot make a network namespace: {os.strerror(ctypes.get_errno())}", "run this as root")
    commands = ["link set lo up", "link add lan up type bridge", "link add cable mtu 9000 up type bridge"]
    # A saved machine remembers the host's MAC address, and would answer to a former one for most of a minute.
    commands += [f"link set lan address {mac(0, 0)}", f"address add {HOST_ADDRESS}/24 dev lan"]
    for machine in machines:
        for interface in INTERFACES:
            name, place = tap(machine, interface), "mtu 9000 master cable" if interface else "master lan"
            commands += [f"tuntap add {name} mode tap", f"link set {name} {place} up"]
    for command in commands:
        run(["ip", *command.split()])


class DhcpServer:
    """Gives each machine one address."""

    def __init__(self, folder: Path, machines: range) -> None:
        self._hosts = folder / "dhcp-hosts"
        self._addresses = {it: first_address(it) for it in machines}
        self._write()
        options = ["--no-daemon", "--conf-file=", "--port=0", "--interface=lan", "--leasefile-ro", "--no-ping"]
        options += ["--dhcp-authoritative", "--dhcp-range=198.18.0.0,static,1d"]
        with (folder / "dhcp.log").open("w") as log:
            argv = ["dnsmasq", *options, f"--dhcp-hostsfile={self._hosts}"]
            self._process = subprocess.Popen(argv, stderr=log, env=environment())

    def assign(self, machine: int, address: str) -> None:
        self._addresses[machine] = address
        self._write()
        self._process.send_signal(signal.SIGHUP)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()

    def _write(self) -> None:
        self._hosts.write_text("".join(f"{mac(machine, 0)},{it}\n" for machine, it in self._addresses.items()))
