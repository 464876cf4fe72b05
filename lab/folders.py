"""Removing a folder in which Docker engines have worked."""

import re
import shutil
from pathlib import Path

from .commands import run
from .errors import LabError


def remove_folder(folder: Path) -> None:
    """Unmount first: a killed engine leaves mounts, and deleting must not reach through one."""
    for mount in reversed(_mounts_inside(folder)):
        run(["umount", "--lazy", mount], check=False)
    if remaining := _mounts_inside(folder):
        raise LabError(f"{remaining[0]} is still mounted", f"unmount it, then remove {folder}")
    try:
        shutil.rmtree(folder)
    except OSError as error:
        raise LabError(f"cannot remove {folder}: {error}", "remove it as root") from error


def _mounts_inside(folder: Path) -> list[Path]:
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    points = [Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), line.split()[1])) for line in lines]
    return [point for point in points if folder.resolve() in point.parents]
