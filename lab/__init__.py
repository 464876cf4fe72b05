"""A sparkd cluster on one machine, for the demo, the end-to-end tests and the benchmarks."""

from .cache import cache_dir
from .cluster import Cluster
from .engines import engine_arguments, listen_arguments, llama_cpp_arguments, ollama_arguments, vllm_arguments
from .errors import LabError
from .image import IMAGE
from .memory import memory_available
from .mode_detection import ModeChoice, choose_mode, why_unavailable
from .model import EMBEDDING_MODEL, MODEL
from .modes import Mode
from .node import Node
from .ports import free_ports
from .waiting import wait_until
from .web import Reply, fetch

__all__ = [
    "EMBEDDING_MODEL",
    "IMAGE",
    "MODEL",
    "Cluster",
    "LabError",
    "Mode",
    "ModeChoice",
    "Node",
    "Reply",
    "cache_dir",
    "choose_mode",
    "engine_arguments",
    "fetch",
    "free_ports",
    "listen_arguments",
    "llama_cpp_arguments",
    "memory_available",
    "ollama_arguments",
    "vllm_arguments",
    "wait_until",
    "why_unavailable",
]
