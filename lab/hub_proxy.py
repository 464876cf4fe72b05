"""The one way out of a lab's namespaces: a proxy on the host that lets only the Hugging Face Hub through."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from .commands import environment
from .daemon import Daemon
from .packages import debian_program
from .ports import listens


def start_hub_proxy(daemon: Daemon, folder: Path, address: str, port: int) -> None:
    hosts = [r"(^|\.)(huggingface|hf)\.co$"]
    if mirror := urlsplit(os.environ.get("HF_ENDPOINT", "")).hostname:
        hosts.append(f"^{re.escape(mirror)}$")
    allowed = folder / "proxy-hosts"
    allowed.write_text("\n".join(hosts) + "\n")
    lines = [f"Listen {address}", f"Port {port}", f"Allow {address}/24", "LogLevel Warning", "Timeout 600"]
    lines += [f'Filter "{allowed}"', "FilterType ere", "FilterDefaultDeny Yes"]
    if upstream := urlsplit(os.environ.get("https_proxy") or os.environ.get("HTTPS_PROXY", "")).netloc:
        lines.append(f"Upstream http {upstream}")
    config = folder / "proxy.conf"
    config.touch(mode=0o600)
    config.write_text("\n".join(lines) + "\n")
    daemon.start([debian_program("tinyproxy-bin", "tinyproxy"), "-d", "-c", config], environment())
    daemon.wait_for("listen", lambda: listens(address, port))
