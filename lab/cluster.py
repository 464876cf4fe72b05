"""A controller and its agents on one machine."""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from .commands import Argument, Result, environment, run
from .console import say
from .daemon import Daemon
from .docker import Docker
from .errors import LabError
from .folders import remove_folder
from .hub_proxy import start_hub_proxy
from .model import model_cache
from .modes import Mode
from .network import Network
from .node import Node
from .ports import LOOPBACK, free_ports
from .settings import Settings, daemon_environment
from .shared_docker import SharedDocker, machine_docker

# A Unix socket's name holds 107 bytes, and a node's Docker engine adds up to 42 to the folder's.
_LONGEST_FOLDER = 64
_MOST_NODES = 99


class Cluster:
    """A cluster is used in a `with` block, or through `start` and, from any later process, `tear_down`."""

    def __init__(
        self,
        folder: Path,
        mode: Mode,
        binary: Path,
        node_count: int = 2,
        *,
        empty: bool = False,
        real_hub: bool = False,
        docker_in_memory: bool = False,
    ) -> None:
        """Nodes share the lab's models, unless they are `empty`; then only the head has the image.

        Without `real_hub`, their Hub is whatever the caller serves at `host_address` and `hub_port`.
        With `docker_in_memory`, each node's own Docker engine keeps its images and containers on tmpfs.
        """
        listen_port, http_port, hub_port, gateway_port, https_port = free_ports(5)
        settings = Settings(
            folder=folder.resolve(),
            mode=mode,
            binary=binary.resolve(),
            node_count=node_count,
            hf_home=model_cache().resolve(),
            listen_port=listen_port,
            http_port=http_port,
            shared_docker_socket=machine_docker().socket if mode is Mode.SHARED_DOCKER else None,
            hub_port=hub_port,
            empty=empty,
            real_hub=real_hub,
            gateway_port=gateway_port,
            docker_in_memory=docker_in_memory,
            https_port=https_port,
        )
        self._adopt(settings)

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        """The lab that some process started in the folder, if any did."""
        settings = Settings.load(folder.resolve())
        if settings is None:
            return None
        cluster = cls.__new__(cls)
        cluster._adopt(settings)
        return cluster

    def _adopt(self, settings: Settings) -> None:
        self.folder = settings.folder
        self.mode = settings.mode
        self.binary = settings.binary
        self.hf_home = settings.hf_home
        self.controller_dir = self.folder / "controller"
        self.socket = self.controller_dir / "sparkd.sock"
        self.controller = Daemon(self.folder, "controller")
        self.nodes = [Node(settings, number, self._is_online) for number in range(1, settings.node_count + 1)]
        self.hub_port = settings.hub_port
        self._hub_proxy = Daemon(self.folder, "proxy")
        self._settings = settings
        self._network = Network(self.folder)
        self._formed = self.folder / "formed"
        socket = settings.shared_docker_socket
        self._shared_docker = SharedDocker(Docker(socket), self.folder) if socket else None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.tear_down()

    @property
    def listen(self) -> str:
        """The address and port at which agents reach the controller."""
        return f"{self.nodes[0].address}:{self._settings.listen_port}"

    @property
    def gateway(self) -> str:
        """The gateway's address and port. With namespaces, this machine is not the head, and needs a key."""
        return f"{self.nodes[0].address}:{self._settings.gateway_port}"

    @property
    def host_address(self) -> str:
        """The address at which nodes reach this machine."""
        return self._network.host_address() if self.mode.has_namespaces else LOOPBACK

    @property
    def env(self) -> dict[str, str]:
        """A whole environment in which the client talks to this cluster."""
        return environment(SPARKD_SOCKET=str(self.socket))

    def sparkd(
        self,
        *arguments: Argument,
        check: bool = True,
        env: Mapping[str, str] | None = None,
        timeout: float = 120,
        cwd: Path | None = None,
    ) -> Result:
        """Run the client. `env` adds to the cluster's environment."""
        return run([self.binary, *arguments], check=check, env={**self.env, **(env or {})}, timeout=timeout, cwd=cwd)

    def status(self) -> dict[str, Any]:
        status: dict[str, Any] = json.loads(self.sparkd("status", "--json").stdout)
        return status

    def web_access(self) -> dict[str, Any]:
        access: dict[str, Any] = json.loads(self.sparkd("page", "--json").stdout)
        return access

    def console_link(self, *options: Argument, cwd: Path | None = None) -> str:
        """A link that signs a browser in, over TLS."""
        link: str = json.loads(self.sparkd("page", "--sign-in", "--json", *options, cwd=cwd).stdout)["links"][-1]
        return link

    def start(self) -> None:
        """Return once every node is online. A failure leaves nothing behind."""
        self._check_settings()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._settings.save()
        try:
            self._create_nodes()
            self._form()
        except BaseException:
            _attempt(self.tear_down)
            raise

    def start_controller(self, *extra_arguments: Argument) -> None:
        options: list[Argument] = ["--state-dir", self.controller_dir, "--listen", self.listen, "--http", self._http]
        if self._settings.https_port:
            options += ["--https", f"{self.nodes[0].address}:{self._settings.https_port}"]
        argv = self.nodes[0].inside([self.binary, "controller", *options, "--gateway", self.gateway, *extra_arguments])
        self.controller.start(argv, daemon_environment(self.folder / "home"))
        self.controller.wait_for("answer", lambda: self._poll_status() is not None)

    def kill_controller(self) -> None:
        self.controller.kill()

    def reset(self) -> None:
        """Bring every daemon back, and remove all that a user has stored. Ranks outlive the daemons."""
        if not self.controller.running():
            self.start_controller()
        for node in self.nodes:
            if self.mode is Mode.ISOLATED:
                node.start_docker()
            if not node.agent.running():
                node.start_agent(wait=False)
        for node in self.nodes:
            node.wait_online(timeout_s=20)
        self.sparkd("restore", "--yes")
        self._let_this_machine_in()
        self.sparkd("bench", "rm", "--all")
        self.sparkd("rm", "--all", "--now")
        directory = json.loads(self.sparkd("gateway", "--json").stdout)
        for verb, kind in ((("alias", "rm"), "aliases"), (("key", "revoke"), "keys")):
            for item in directory[kind]:
                self.sparkd(*verb, item["name"])
        self.sparkd("job", "rm", "--all")
        for secret in json.loads(self.sparkd("secret", "list", "--json").stdout)["secrets"]:
            self.sparkd("secret", "rm", "--force", secret["name"])
        self.sparkd("tuned", "rm", "--all")
        self.sparkd("session", "revoke", "--all")

    def tear_down(self) -> None:
        """Remove all that the lab made, its folder last. Each step runs even if one before it fails."""
        if Settings.load(self.folder) is None:
            return
        if self._formed.exists() and (self._network.exists() or not self.mode.has_namespaces):
            _attempt(self.reset)
        with contextlib.ExitStack() as in_reverse:
            if self._shared_docker:
                in_reverse.callback(_attempt, self._shared_docker.leave)
            in_reverse.callback(self._network.remove)
            in_reverse.callback(self.controller.stop)
            in_reverse.callback(self._hub_proxy.stop)
            for node in self.nodes:
                in_reverse.callback(node.destroy)
        remove_folder(self.folder)

    @property
    def _http(self) -> str:
        return f"{self.nodes[0].address}:{self._settings.http_port}"

    def _check_settings(self) -> None:
        if not os.access(self.binary, os.X_OK):
            raise LabError(f"there is no program at {self.binary}", "build it with `make`")
        if not 1 <= len(self.nodes) <= _MOST_NODES:
            raise LabError(f"a lab has 1 to {_MOST_NODES} nodes, not {self._settings.node_count}")
        if len(bytes(self.folder)) > _LONGEST_FOLDER:
            raise LabError(f"{self.folder} is too long for Unix sockets", f"use at most {_LONGEST_FOLDER} bytes")
        if self.folder.exists() and any(self.folder.iterdir()):
            raise LabError(f"{self.folder} is not empty, and a lab removes its folder", "use a new or an empty one")

    def _create_nodes(self) -> None:
        (self.folder / "home").mkdir()
        self._settings.hf_home.mkdir(parents=True, exist_ok=True)
        if self.mode.has_namespaces:
            self._network.create(len(self.nodes))
            if self._settings.real_hub:
                start_hub_proxy(self._hub_proxy, self.folder, self.host_address, self.hub_port)
        if self._shared_docker:
            self._shared_docker.join()
        for node in self.nodes:
            node.create()

    def _form(self) -> None:
        """Nodes join one by one, so that their order is the same every time."""
        self.start_controller()
        for node in self.nodes:
            node.start_agent("--join", self.sparkd("token").stdout.strip())
        self._let_this_machine_in()
        self._formed.touch()

    def _let_this_machine_in(self) -> None:
        """Open engines to the LAN, since to the nodes this machine is a host on it."""
        self.sparkd("config", "set", "expose", "lan")

    def _poll_status(self) -> dict[str, Any] | None:
        result = self.sparkd("status", "--json", check=False, timeout=30)
        return json.loads(result.stdout) if result.returncode == 0 else None

    def _is_online(self, name: str) -> bool:
        status = self._poll_status()
        return status is not None and any(n["name"] == name and n["state"] == "online" for n in status["nodes"])


def _attempt(step: Callable[[], None]) -> None:
    """Run a step of the cleanup whose failure must not keep the rest from running, nor hide an earlier error."""
    try:
        step()
    except LabError as error:
        say(f"Warning, while removing the lab: {error}")
