"""One lab's use of the machine's own Docker engine, which holds other people's things too."""

import json
import os
from pathlib import Path

from .cache import cache_lock, fingerprint
from .commands import installed, run
from .docker import Docker
from .errors import LabError
from .image import IMAGE, IMAGE_REPOSITORY
from .locks import locked


def machine_docker() -> Docker:
    """The engine that this user's `docker` command talks to."""
    if not installed("docker"):
        raise LabError("Docker is not installed")
    context = ["docker", "context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]
    host = os.environ.get("DOCKER_HOST") or run(context).stdout.strip()
    if not host.startswith("unix://"):
        raise LabError(f"the Docker engine at {host} is not reached through a local socket")
    docker = Docker(Path(host.removeprefix("unix://")))
    if not docker.answers():
        raise LabError(f"the Docker engine at {docker.socket} is stopped, or closed to this user")
    return docker


class SharedDocker:
    """Each lab holds a tag of its own on the base image, and the last to leave removes the image."""

    def __init__(self, client: Docker, folder: Path) -> None:
        self._client = client
        self._folder = folder
        self._tag = f"{IMAGE_REPOSITORY}:lab-{fingerprint(str(folder))}"

    def join(self) -> None:
        with locked(cache_lock("shared-docker")):
            self._client.import_base_image()
            self._client("tag", IMAGE, self._tag)

    def leave(self) -> None:
        if self._tag not in self._tags():
            return
        try:
            self._remove_containers()
            self._take_back_files()
        finally:
            self._release_image()

    def _tags(self) -> list[str]:
        return self._client("images", "--format", "{{.Repository}}:{{.Tag}}", IMAGE_REPOSITORY).stdout.split()

    def _remove_containers(self) -> None:
        """The lab's containers are those of its image that mount something from its folder."""
        for container in self._client.containers(f"ancestor={self._tag}"):
            mounts = self._client("inspect", "--format", "{{json .Mounts}}", container, check=False).stdout.strip()
            if any(Path(mount["Source"]).is_relative_to(self._folder) for mount in json.loads(mounts or "[]")):
                self._client("rm", "--force", container)

    def _take_back_files(self) -> None:
        """Containers write as root, and only root can remove what they wrote."""
        if os.geteuid() != 0:
            self._client.run_once("chown", "--recursive", "--reference=/mnt", "/mnt", mount=self._folder)

    def _release_image(self) -> None:
        with locked(cache_lock("shared-docker")):
            self._client("rmi", self._tag, check=False)
            if self._tags() == [IMAGE]:
                # The tag by which sparkd keeps the image must go too.
                tags = self._client("image", "inspect", "--format", "{{json .RepoTags}}", IMAGE).stdout
                self._client(
                    "rmi", IMAGE, *(it for it in json.loads(tags) if it.startswith("sparkd-kept:")), check=False
                )
