"""Patches two modules of vLLM's CPU build, in every process that imports them."""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


def _name_a_ray_resource(module: ModuleType) -> None:
    module.CpuPlatform.ray_device_key = "GPU"


def _use_the_network(module: ModuleType) -> None:
    """Under Ray, the ranks would take each other for processes of one machine, and meet in shared memory."""
    module.CpuCommunicator._all_group_ranks_share_shm_group_name = lambda _: False


_PATCHES = {
    "vllm.platforms.cpu": _name_a_ray_resource,
    "vllm.distributed.device_communicators.cpu_communicator": _use_the_network,
}


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _PATCHES[module.__name__](module)


class _Finder:
    """A vLLM plugin would come too late: a Ray worker needs the resource's name before it loads plugins."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _PATCHES else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


sys.meta_path.insert(0, _Finder())
