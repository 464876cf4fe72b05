"""What a host can connect to. This machine is a third host on the lab's LAN."""

import re
import socket

CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)"


def accepts(address, port):
    try:
        socket.create_connection((address, port), 3).close()
    except OSError:
        return False
    return True


def accepts_from(node, address, port):
    return node.run(["python3", "-c", CONNECT, address, str(port)], check=False).returncode == 0


def ports_of(node):
    """Returns the node's TCP ports on which anything but sparkd itself listens."""
    rows = [it for it in node.run(["ss", "-Hltnp"]).stdout.splitlines() if '"sparkd"' not in it]
    return {int(re.search(r":(\d+)$", it.split()[3])[1]) for it in rows}


def open_ports(cluster):
    return {(it.name, port) for it in cluster.nodes for port in ports_of(it) if accepts(it.address, port)}


def rules_of(node):
    return node.run(["nft", "list", "ruleset"]).stdout
