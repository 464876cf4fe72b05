"""What a host can connect to. This machine is a third host on the lab's LAN."""

import re
import socket

CONNECT = "import socket, sys; socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)"


def accepts(address, port, source_port=0):
    with socket.socket() as client:
        client.settimeout(3)
        client.bind(("", source_port))
        return client.connect_ex((address, port)) == 0


def leave_in_time_wait(address, port):
    """Makes an HTTP server close a connection first, and returns this side's port, which is free again."""
    with socket.create_connection((address, port), 10, ("", 0)) as client:
        client.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        while client.recv(4096):
            pass
        return client.getsockname()[1]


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


def assert_closed(node, port):
    """Something listens on the port, and this machine cannot connect. A failure shows what decides that."""
    assert not accepts(node.address, port), "\n".join(
        [f"again: {accepts(node.address, port)}", rules_of(node), node.run(["ss", "-tanpe"]).stdout]
    )
    assert port in ports_of(node)
