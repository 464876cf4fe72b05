"""The real programs that `sparkd connect` sets up. Each function installs one once, and returns a folder for PATH."""

from pathlib import Path

from .cache import cache_dir, cached, download_environment, fingerprint
from .commands import Argument, run
from .console import say
from .packages import python_package, uv

_CLAUDE_CODE = "claude-agent-sdk==0.2.205"
_CODEX = "openai-codex-cli-bin==0.173.0"
_AIDER = "aider-chat==0.86.2"
_OPEN_WEBUI = "open-webui==0.12.4"


def claude_code() -> Path:
    return python_package(_CLAUDE_CODE) / "claude_agent_sdk/_bundled"


def codex() -> Path:
    return python_package(_CODEX) / "codex_cli_bin/bin"


def aider() -> Path:
    return _environment(_AIDER) / "bin"


def open_webui() -> Path:
    return _environment(_OPEN_WEBUI) / "bin"


def _environment(requirement: str) -> Path:
    def install(target: Path) -> None:
        say(f"Installing {requirement} from PyPI (once)")
        steps: list[list[Argument]] = [
            ["venv", "--relocatable", "--python", "/usr/bin/python3", target],
            ["pip", "install", "--python", target / "bin/python", requirement],
        ]
        env = download_environment(UV_HTTP_TIMEOUT="300", UV_NO_CACHE="1")
        for step in steps:
            run([uv(), *step], env=env, timeout=3600, cwd=cache_dir(), remedy="check that PyPI can be reached")

    return cached(f"{requirement.partition('=')[0]}-{fingerprint(requirement)}", install)
