"""The small real model that the lab serves."""

from pathlib import Path

from .cache import cache_dir, cache_lock, download_environment
from .commands import run
from .console import say
from .errors import LabError
from .locks import locked

MODEL = "distilbert/distilgpt2"

_FILES = (
    "config.json",
    "generation_config.json",
    "merges.txt",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "vocab.json",
)
_DOWNLOAD = """
import sys, huggingface_hub
huggingface_hub.snapshot_download(sys.argv[1], cache_dir=sys.argv[2], allow_patterns=sys.argv[3:])
"""
_REMEDY = "check that huggingface.co can be reached, then try again"


def model_cache() -> Path:
    """The Hugging Face cache (an HF_HOME) that holds the model."""
    return cache_dir() / "huggingface"


def download_model(python: Path) -> None:
    """Fetch the model unless it is there, with an interpreter that has huggingface_hub."""
    with locked(cache_lock("model")):
        if _complete():
            return
        say(f"Downloading {MODEL} from the Hugging Face Hub (350 MB, once)")
        env = download_environment(HF_HOME=str(model_cache()), HF_HUB_DISABLE_XET="1")
        run([python, "-c", _DOWNLOAD, MODEL, model_cache() / "hub", *_FILES], env=env, timeout=3600, remedy=_REMEDY)
        if not _complete():
            raise LabError(f"some files of {MODEL} did not arrive in {model_cache()}", _REMEDY)


def _complete() -> bool:
    """A file appears in a snapshot only once all of it has arrived."""
    repository = model_cache() / "hub" / f"models--{MODEL.replace('/', '--')}"
    reference = repository / "refs/main"
    if not reference.exists():
        return False
    snapshot = repository / "snapshots" / reference.read_text().strip()
    return all((snapshot / name).exists() for name in _FILES)
