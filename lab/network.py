"""Network namespaces joined by two links, each of which can be cut alone.

Lab number N owns the namespaces sparkd-N-*, the host interface sparkdN and two subnets of the benchmarking range:

    198.18.N.0/24   mgmt0     a bridge, which the host also joins
    198.19.N.0/24   fabric0   MTU 9000: a veth pair between two nodes, else a second bridge

The bridges have a namespace of their own, because in the host's Docker's FORWARD DROP would swallow their traffic.
Nodes have no default route, so nothing can leave them.
"""

import ipaddress
import json
from pathlib import Path

from .commands import run
from .errors import LabError
from .processes import Process, boot_id
from .records import read_record, write_record

MANAGEMENT = "mgmt0"
FABRIC = "fabric0"

_NAMESPACES = Path("/run/netns")
_LAB_NUMBERS = range(1, 255)
_HOST_NUMBER = 254
_MANAGEMENT_MTU = 1500
_FABRIC_MTU = 9000


class Network:
    """One lab's namespaces and links. Nodes are numbered from 1."""

    def __init__(self, folder: Path) -> None:
        self._record = folder / "network.json"

    def exists(self) -> bool:
        """A record from before a reboot does not count, since its number may be another lab's by now."""
        record = read_record(self._record)
        return record is not None and record["boot"] == boot_id()

    def namespace(self, node: int) -> str:
        return f"sparkd-{self._number}-{node}"

    def namespace_file(self, node: int) -> Path:
        return _NAMESPACES / self.namespace(node)

    def address(self, node: int) -> str:
        return f"198.18.{self._number}.{node}"

    def host_address(self) -> str:
        return self.address(_HOST_NUMBER)

    def fabric_address(self, node: int) -> str:
        return f"198.19.{self._number}.{node}"

    def create(self, node_count: int) -> None:
        self._claim()
        nodes = range(1, node_count + 1)
        for node in nodes:
            _ip(f"netns add {self.namespace(node)}")
            _ip(f"-n {self.namespace(node)} link set lo up")
        self._create_management(nodes)
        self._create_fabric(nodes)

    def remove(self) -> None:
        """Remove whatever part exists, with the processes that still run in it."""
        if not self.exists():
            return
        # Deleting a namespace frees its links only later, and the next lab may want this name at once.
        run(["ip", "link", "delete", self._host_interface], check=False)
        for file in _NAMESPACES.glob(f"sparkd-{self._number}-[0-9]*"):
            _delete_namespace(file.name)
        if (_NAMESPACES / self._switch).exists():
            _delete_namespace(self._switch)
        self._record.unlink()

    @property
    def _number(self) -> int:
        record = read_record(self._record)
        if record is None:
            raise LabError(f"the lab in {self._record.parent} has no network: it is not running")
        return int(record["number"])

    @property
    def _switch(self) -> str:
        return _switch_name(self._number)

    @property
    def _host_interface(self) -> str:
        return f"sparkd{self._number}"

    def _claim(self) -> None:
        """Creating a named namespace is atomic, so it serves as the claim on a lab number."""
        routed = _routed_subnets()
        for number in _LAB_NUMBERS:
            if any(ipaddress.IPv4Network(f"198.18.{number}.0/24").overlaps(subnet) for subnet in routed):
                continue
            result = run(["ip", "netns", "add", _switch_name(number)], check=False)
            if result.returncode == 0:
                write_record(self._record, {"boot": boot_id(), "number": number})
                return
            if not (_NAMESPACES / _switch_name(number)).exists():
                raise LabError(f"cannot create a network namespace: {result.stderr.strip()}")
        raise LabError("no subnet of 198.18.0.0/16 is free", "remove old labs (see `ip netns`) or routes to it")

    def _create_management(self, nodes: range) -> None:
        self._add_bridge("mgmt", _MANAGEMENT_MTU)
        for node in nodes:
            self._plug(node, MANAGEMENT, "mgmt", _MANAGEMENT_MTU)
            self._configure(node, MANAGEMENT, self.address(node))
        _ip(f"link add {self._host_interface} type veth peer name host netns {self._switch}")
        _ip(f"-n {self._switch} link set host master mgmt up")
        _ip(f"address add {self.address(_HOST_NUMBER)}/24 dev {self._host_interface}")
        _ip(f"link set {self._host_interface} up")

    def _create_fabric(self, nodes: range) -> None:
        if len(nodes) == 2:
            _add_veth(self.namespace(1), FABRIC, self.namespace(2), FABRIC, _FABRIC_MTU)
        else:
            self._add_bridge("fabric", _FABRIC_MTU)
            for node in nodes:
                self._plug(node, FABRIC, "fabric", _FABRIC_MTU)
        for node in nodes:
            self._configure(node, FABRIC, self.fabric_address(node))

    def _add_bridge(self, bridge: str, mtu: int) -> None:
        _ip(f"-n {self._switch} link add name {bridge} mtu {mtu} up type bridge")

    def _plug(self, node: int, interface: str, bridge: str, mtu: int) -> None:
        port = f"{bridge}-{node}"
        _add_veth(self.namespace(node), interface, self._switch, port, mtu)
        _ip(f"-n {self._switch} link set {port} master {bridge} up")

    def _configure(self, node: int, interface: str, address: str) -> None:
        _ip(f"-n {self.namespace(node)} address add {address}/24 dev {interface}")
        _ip(f"-n {self.namespace(node)} link set {interface} up")


def _switch_name(number: int) -> str:
    return f"sparkd-{number}-switch"


def _ip(arguments: str) -> str:
    return run(["ip", *arguments.split()]).stdout


def _add_veth(namespace: str, name: str, peer_namespace: str, peer_name: str, mtu: int) -> None:
    _ip(f"-n {namespace} link add {name} mtu {mtu} type veth peer name {peer_name} mtu {mtu} netns {peer_namespace}")


def _routed_subnets() -> list[ipaddress.IPv4Network]:
    """The host's routes into the range, leaving out a default route and the halves that VPNs split it into."""
    routes = json.loads(_ip("-4 -json route show root 198.18.0.0/15") or "[]")
    return [ipaddress.IPv4Network(route["dst"]) for route in routes]


def _delete_namespace(name: str) -> None:
    for pid in run(["ip", "netns", "pids", name], check=False).stdout.split():
        if process := Process.find(int(pid)):
            process.kill()
    _ip(f"netns delete {name}")
