"""A small GGUF model, converted by Ollama and filed in the lab's Hugging Face cache as if it had been downloaded."""

import hashlib
import shutil
import subprocess
import tempfile
from pathlib import Path

from .cache import cache_dir, cache_lock
from .commands import environment, run
from .conda import OLLAMA, conda_environment
from .console import say
from .errors import LabError
from .locks import locked
from .model import CHAT_MODEL, download_model, repository_folder
from .ports import LOOPBACK, free_ports
from .vllm import vllm_environment
from .waiting import wait_until

GGUF_REPOSITORY = "sparkd-lab/SmolLM2-135M-Instruct-GGUF"

_NAME = "SmolLM2-135M-Instruct-F16.gguf"
_COMMIT = "0" * 40


def gguf_file() -> Path:
    """The GGUF file's path in its snapshot. The file is made on first use."""
    repository = repository_folder(GGUF_REPOSITORY)
    link = repository / "snapshots" / _COMMIT / _NAME
    with locked(cache_lock("gguf")):
        if not link.exists():
            shutil.rmtree(repository, ignore_errors=True)
            with tempfile.TemporaryDirectory(prefix="gguf-", dir=cache_dir()) as scratch:
                _file_away(_convert(Path(scratch)), repository, link)
    return link


def _convert(scratch: Path) -> Path:
    ollama = conda_environment(OLLAMA) / "bin/ollama"
    snapshot = download_model(vllm_environment() / "bin/python", CHAT_MODEL)
    say(f"Converting {CHAT_MODEL} to GGUF (once)")
    shutil.copytree(snapshot, scratch / "model")  # Ollama refuses links that lead out of the folder.
    (scratch / "Modelfile").write_text("FROM ./model\n")
    (port,) = free_ports(1)
    store = scratch / "store"
    env = environment(
        HOME=str(scratch), OLLAMA_HOST=f"{LOOPBACK}:{port}", OLLAMA_MODELS=str(store), OLLAMA_NO_CLOUD="1"
    )
    with subprocess.Popen([ollama, "serve"], env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            if not wait_until(lambda: run([ollama, "list"], env=env, check=False).returncode == 0, 60):
                raise LabError("`ollama serve` did not start", f"run `{ollama} serve` to see why")
            run([ollama, "create", "converted"], env=env, cwd=scratch, timeout=600)
        finally:
            server.terminate()
    (converted,) = (blob for blob in (store / "blobs").iterdir() if _is_gguf(blob))
    return converted


def _is_gguf(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"


def _file_away(converted: Path, repository: Path, link: Path) -> None:
    """Move the file into the cache's layout. The link comes last, since it marks the work as done."""
    with converted.open("rb") as file:
        blob = Path("blobs", hashlib.file_digest(file, "sha256").hexdigest())
    for folder in (repository / "blobs", repository / "refs", link.parent):
        folder.mkdir(parents=True)
    converted.chmod(0o644)
    converted.rename(repository / blob)
    (repository / "refs/main").write_text(_COMMIT)
    link.symlink_to("../.." / blob)
