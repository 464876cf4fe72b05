"""HTTP to lab addresses, which no proxy can reach."""

import http.client
import json
import urllib.error
import urllib.request
from collections.abc import Mapping
from typing import NamedTuple

from .errors import LabError


class Reply(NamedTuple):
    status: int
    text: str


def fetch(url: str, body: object = None, *, headers: Mapping[str, str] | None = None, timeout: float = 120) -> Reply:
    """GET, or POST if there is a body to send as JSON. Every status is a reply; only the lack of one is an error."""
    data = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(url, data, {"Content-Type": "application/json", **(headers or {})})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(request, timeout=timeout) as response:
            return Reply(response.status, response.read().decode(errors="replace"))
    except urllib.error.HTTPError as error:
        with error:
            return Reply(error.code, error.read().decode(errors="replace"))
    except (OSError, http.client.HTTPException) as error:
        raise LabError(f"no reply from {url}: {error}") from error
