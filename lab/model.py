"""The small real models that the lab serves."""

from pathlib import Path

from .cache import cache_dir, cache_lock, download_environment
from .commands import run
from .console import say
from .errors import LabError
from .locks import locked

MODEL = "distilbert/distilgpt2"
CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_COMMON = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json")
_FILES = {
    MODEL: (*_COMMON, "generation_config.json", "merges.txt", "vocab.json"),
    CHAT_MODEL: (*_COMMON, "generation_config.json", "special_tokens_map.json"),
    EMBEDDING_MODEL: (*_COMMON, "1_Pooling/config.json", "modules.json", "sentence_bert_config.json"),
}
_DOWNLOAD = """
import sys, huggingface_hub
huggingface_hub.snapshot_download(sys.argv[1], cache_dir=sys.argv[2], allow_patterns=sys.argv[3:])
"""
_REMEDY = "check that huggingface.co can be reached, then try again"


def model_cache() -> Path:
    """The Hugging Face cache (an HF_HOME) that holds the models."""
    return cache_dir() / "huggingface"


def repository_folder(model: str) -> Path:
    return model_cache() / "hub" / f"models--{model.replace('/', '--')}"


def download_model(python: Path, model: str = MODEL) -> Path:
    """The model's snapshot. It is fetched unless it is there, with an interpreter that has huggingface_hub."""
    with locked(cache_lock("model")):
        if snapshot := _complete_snapshot(model):
            return snapshot
        say(f"Downloading {model} from the Hugging Face Hub (up to 350 MB, once)")
        env = download_environment(HF_HOME=str(model_cache()), HF_HUB_DISABLE_XET="1")
        wanted = (model, str(model_cache() / "hub"), *_FILES[model])
        run([python, "-c", _DOWNLOAD, *wanted], env=env, timeout=3600, remedy=_REMEDY)
        if snapshot := _complete_snapshot(model):
            return snapshot
        raise LabError(f"some files of {model} did not arrive in {model_cache()}", _REMEDY)


def _complete_snapshot(model: str) -> Path | None:
    """A file appears in a snapshot only once all of it has arrived."""
    reference = repository_folder(model) / "refs/main"
    if not reference.exists():
        return None
    snapshot = repository_folder(model) / "snapshots" / reference.read_text().strip()
    return snapshot if all((snapshot / name).exists() for name in _FILES[model]) else None
