"""What a lab was started with, as its folder records it."""

import dataclasses
from pathlib import Path

from .commands import environment
from .modes import Mode
from .records import read_record, write_record

_RECORD = "lab.json"

# These variables would lead a daemon to the user's own state, credentials or Docker.
_PRIVATE_PREFIXES = ("SUDO_", "XDG_", "DOCKER_", "HF_", "HUGGING", "SPARKD_SOCKET")


@dataclasses.dataclass(frozen=True)
class Settings:
    folder: Path
    mode: Mode
    binary: Path
    node_count: int
    hf_home: Path
    listen_port: int
    http_port: int
    shared_docker_socket: Path | None
    hub_port: int
    empty: bool
    real_hub: bool
    gateway_port: int
    docker_in_memory: bool = False
    https_port: int = 0

    def save(self) -> None:
        fields = dataclasses.asdict(self).items()
        write_record(
            self.folder / _RECORD, {key: str(item) if isinstance(item, Path) else item for key, item in fields}
        )

    @classmethod
    def load(cls, folder: Path) -> "Settings | None":
        record = read_record(folder / _RECORD)
        if record is None:
            return None
        paths = {key: Path(record[key]) for key in ("binary", "hf_home", "shared_docker_socket") if record[key]}
        return cls(**record | paths | {"folder": folder, "mode": Mode(record["mode"])})


def daemon_environment(home: Path) -> dict[str, str]:
    """The environment of a controller or an agent that keeps all it writes in `home` and uses no proxy."""
    inherited = {
        name: value
        for name, value in environment().items()
        if not name.startswith(_PRIVATE_PREFIXES) and not name.lower().endswith("_proxy")
    }
    return inherited | {"HOME": str(home), "XDG_STATE_HOME": str(home / "state")}
