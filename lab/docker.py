"""The client's side of a Docker engine."""

import dataclasses
import os
from pathlib import Path

from .commands import Argument, Result, environment, run
from .image import IMAGE, IMAGE_SETTINGS, base_image

_SOURCE_LABEL = "sparkd.lab.source"


@dataclasses.dataclass(frozen=True)
class Docker:
    socket: Path

    @property
    def host(self) -> str:
        """The value for DOCKER_HOST."""
        return f"unix://{self.socket}"

    def __call__(self, *arguments: Argument, check: bool = True, timeout: float = 120) -> Result:
        env = {name: value for name, value in environment().items() if not name.startswith("DOCKER_")}
        return run(["docker", "--host", self.host, *arguments], check=check, env=env, timeout=timeout)

    def answers(self) -> bool:
        return os.access(self.socket, os.W_OK) and self("version", check=False).returncode == 0

    def import_base_image(self) -> None:
        tarball = base_image()
        label = f'{{{{index .Config.Labels "{_SOURCE_LABEL}"}}}}'
        if self("image", "inspect", "--format", label, IMAGE, check=False).stdout.strip() == tarball.name:
            return
        settings = [*IMAGE_SETTINGS, f"LABEL {_SOURCE_LABEL}={tarball.name}"]
        self("import", *(f"--change={setting}" for setting in settings), tarball, IMAGE, timeout=600)

    def run_once(self, *command: Argument, mount: Path) -> Result:
        """Run a command in the base image as a rank would run, with a folder at /mnt."""
        options = ["--rm", "--init", "--pull=never", "--network=host", f"--volume={mount}:/mnt"]
        return self("run", *options, IMAGE, *command)

    def containers(self, *filters: str) -> list[str]:
        return self("ps", "--all", "--quiet", *(f"--filter={item}" for item in filters)).stdout.split()
