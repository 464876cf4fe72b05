"""One node of a lab: its place in the network, its Docker engine and its agent."""

import contextlib
import json
import os
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import commands, processes
from .commands import Argument, Result
from .daemon import Daemon
from .docker import Docker
from .errors import LabError
from .modes import Mode
from .network import FABRIC, Network
from .node_docker import NodeDocker
from .ports import LOOPBACK
from .settings import Settings, daemon_environment


class Node:
    def __init__(self, settings: Settings, number: int, is_online: Callable[[str], bool]) -> None:
        self.name = f"spark-{number}"
        self.folder = settings.folder / self.name
        self.state_dir = self.folder / "agent"
        self.home = self.folder / "home"
        self.hf_home = self.home / ".cache/huggingface" if settings.empty else settings.hf_home
        self.fabric = [FABRIC] if settings.mode.has_namespaces else []
        self.agent = Daemon(self.folder, "agent")
        self._settings = settings
        self._number = number
        self._is_online = is_online
        self._network = Network(settings.folder)
        self._engine = NodeDocker(self.folder, in_memory=settings.docker_in_memory)
        # Modes without Docker point at a socket that is never there, which keeps agents off the machine's engine.
        self._docker = Docker(settings.shared_docker_socket or self._engine.client.socket)

    @property
    def docker_socket(self) -> Path:
        return self._docker.socket

    @property
    def address(self) -> str:
        return self._network.address(self._number) if self._settings.mode.has_namespaces else LOOPBACK

    @property
    def fabric_address(self) -> str:
        return self._network.fabric_address(self._number) if self._settings.mode.has_namespaces else LOOPBACK

    @property
    def env(self) -> dict[str, str]:
        """The agent's environment."""
        own = {"DOCKER_HOST": self._docker.host, "HF_HOME": str(self.hf_home)}
        inherited = daemon_environment(self.home)
        if not self._settings.mode.has_namespaces:
            own["PATH"] = f"{commands.NO_FIREWALL}:{inherited['PATH']}"
        return inherited | own | self._way_to_hub()

    @property
    def namespace(self) -> str:
        return self._network.namespace(self._number)

    def _way_to_hub(self) -> dict[str, str]:
        namespaces = self._settings.mode.has_namespaces
        on_host = f"http://{self._network.host_address() if namespaces else LOOPBACK}:{self._settings.hub_port}"
        if not self._settings.real_hub:
            return {"HF_ENDPOINT": on_host}
        users = {it: os.environ[it] for it in ("HF_ENDPOINT", "https_proxy", "HTTPS_PROXY") if it in os.environ}
        return users | ({"https_proxy": on_host, "HTTPS_PROXY": on_host} if namespaces else {})

    def inside(self, argv: Sequence[Argument]) -> list[Argument]:
        """The command line that runs `argv` on this node, in one process. Its /sys shows the node's interfaces."""
        if not self._settings.mode.has_namespaces:
            return list(argv)
        return ["ip", "netns", "exec", self._network.namespace(self._number), *argv]

    def run(self, argv: Sequence[Argument], *, check: bool = True, timeout: float = 60) -> Result:
        return commands.run(self.inside(argv), check=check, env=self.env, timeout=timeout)

    def popen(self, argv: Sequence[Argument], **options: Any) -> subprocess.Popen[Any]:
        options.setdefault("env", self.env)
        return subprocess.Popen(self.inside(argv), **options)

    def docker(self, *arguments: Argument, check: bool = True, timeout: float = 120) -> Result:
        self._require(self._settings.mode.has_docker, "Docker")
        return self._docker(*arguments, check=check, timeout=timeout)

    def start_docker(self) -> None:
        self._require(self._settings.mode is Mode.ISOLATED, "Docker engine of its own")
        self._engine.start(self._network.namespace_file(self._number))

    def stop_docker(self) -> None:
        """Stop the engine as its service manager would, and with it the running containers."""
        self._require(self._settings.mode is Mode.ISOLATED, "Docker engine of its own")
        self._engine.stop()

    def frozen_docker(self) -> contextlib.AbstractContextManager[None]:
        """Keep the engine's daemon from running for a while, though not its containers."""
        self._require(self._settings.mode is Mode.ISOLATED, "Docker engine of its own")
        return self._engine.frozen()

    def start_agent(
        self,
        *extra_arguments: Argument,
        wait: bool = True,
        env: Mapping[str, str] | None = None,
        under: Sequence[Argument] = (),
    ) -> None:
        """Start the agent, `under` any such command, and wait until it is online unless told not to."""
        options: list[Argument] = ["--state-dir", self.state_dir, "--name", self.name, "--address", self.address]
        options += [f"--fabric={it}" for it in self.fabric]
        argv = self.inside([*under, self._settings.binary, "agent", *options, *extra_arguments])
        self.agent.start(argv, {**self.env, **(env or {})})
        if wait:
            self.wait_online()

    def wait_online(self, timeout_s: float = 60) -> None:
        self.agent.wait_for("come online", lambda: self._is_online(self.name), timeout_s)

    def kill_agent(self) -> None:
        self.agent.kill()

    def fabric_bytes_sent(self) -> int:
        self._require(self._settings.mode.has_namespaces, "fabric")
        (link,) = json.loads(self.run(["ip", "-json", "-statistics", "link", "show", FABRIC]).stdout)
        return int(link["stats64"]["tx"]["bytes"])

    def create(self) -> None:
        """Make all of the node but its agent."""
        self.home.mkdir(parents=True)
        if self._settings.mode is Mode.ISOLATED:
            self.start_docker()
            if self._number == 1 or not self._settings.empty:
                self._docker.import_base_image()

    def destroy(self) -> None:
        """End all that runs for this node, ranks that sparkd could not stop included."""
        self.agent.stop()
        try:
            self._engine.remove_containers()
        finally:
            self._engine.stop()
            for process in processes.with_home(self.home):
                process.kill()

    def _require(self, present: bool, what: str) -> None:
        if not present:
            raise LabError(f"in the {self._settings.mode} mode a node has no {what}")
