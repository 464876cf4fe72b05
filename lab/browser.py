"""Headless Chromium, used as a person uses the console: by the words on its buttons and fields."""

import base64
import contextlib
import importlib
import shlex
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from . import apt
from .cluster import Cluster
from .errors import LabError
from .waiting import wait_until

WIDTHS = {"desk": (1280, 860), "phone": (360, 740)}
_CLEAR = "\ue009a\ue000\ue003"  # Ctrl-A, and Backspace.

# Finds what can be pressed or filled in. While a dialog is open, nothing behind it can.
_FIND = """
    const [selector, label, within] = arguments;
    const root = document.querySelector("dialog[open]") ?? document;
    const named = (it) => [it.getAttribute("aria-label"), it.innerText, it.closest("label")?.innerText]
        .map((text) => text?.split("\\n")[0]);
    const found = [...root.querySelectorAll(selector)].find((it) => it.checkVisibility() && !it.disabled
        && named(it).includes(label) && (!within || it.closest("tr, li, .card")?.innerText.includes(within)));
    found?.scrollIntoView({block: "center"});
    return found;
"""


class Browser:
    def __init__(self, driver: Any) -> None:
        self.driver = driver
        self.device = "desk"

    def script(self, text: str, *arguments: object) -> Any:
        return self.driver.execute_script(text, *arguments)

    def use(self, device: str) -> None:
        self.device = device
        width, height = WIDTHS[device]
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": device == "phone"}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)

    def prefer(self, scheme: str) -> None:
        wish = [{"name": "prefers-color-scheme", "value": scheme}]
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": wish})

    def text(self, selector: str = "body") -> str:
        found = self.script("return [...document.querySelectorAll(arguments[0])].map(it => it.innerText)", selector)
        return "\n".join(it or "" for it in found)

    def expect(self, text: str, selector: str = "body", timeout_s: float = 30) -> None:
        if not wait_until(lambda: text in " ".join(self.text(selector).split()), timeout_s, longest_pause_s=0.2):
            raise LabError(f"{selector} does not show {text!r}. The page has:\n{self.text()[:3000]}\n{self.errors()}")

    def _use(self, selector: str, label: str, within: str, action: Callable[[Any], None]) -> None:
        errors = importlib.import_module("selenium.common.exceptions")

        def attempt() -> bool:
            # A live page may move or replace the control just as it is reached for.
            with contextlib.suppress(errors.StaleElementReferenceException, errors.ElementClickInterceptedException):
                if control := self.script(_FIND, selector, label, within):
                    action(control)
                    return True
            return False

        if not wait_until(attempt, 30, longest_pause_s=0.2):
            raise LabError(f"there is no control {label!r}. The page has:\n{self.text()[:3000]}\n{self.errors()}")
        self.await_frame()

    def press(self, label: str, within: str = "") -> None:
        """Presses a button or a link. `within` is a text in its row or card."""
        self._use("button, a, summary", label, within, lambda it: it.click())

    def fill(self, label: str, text: str, within: str = "") -> None:
        """Replaces a field's text, or picks the option that begins with it."""

        def enter(field: Any) -> None:
            field.send_keys(text if field.tag_name == "select" else _CLEAR + text)

        self._use("input, textarea, select", label, within, enter)

    def keys(self, text: str) -> None:
        self.driver.switch_to.active_element.send_keys(text)
        self.await_frame()

    def visit(self, title: str) -> None:
        if self.device == "phone":
            self.press("Menu")
        self.press(title)

    def await_frame(self) -> None:
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def errors(self) -> list[str]:
        """Returns what the browser has logged since the last call."""
        return [it["message"] for it in self.driver.get_log("browser")]

    def save(self, path: Path) -> None:
        """Saves a picture of the whole page, or of the screen while a dialog is open."""
        width, height = WIDTHS[self.device]
        options = {}
        if not self.text("dialog[open]"):
            self.script("scrollTo(0, 0)")
            whole = min(max(height, self.script("return document.documentElement.scrollHeight")), 4000)
            clip = {"x": 0, "y": 0, "width": width, "height": whole, "scale": 1}
            options = {"captureBeyondViewport": True, "clip": clip}
        self.await_frame()
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(base64.b64decode(self.driver.execute_cdp_cmd("Page.captureScreenshot", options)["data"]))


def install_chromium() -> None:
    apt.install("chromium", "chromium-driver", "python3-selenium", "fonts-dejavu-core", "fonts-inter")
    importlib.invalidate_caches()


@contextlib.contextmanager
def open_browser(folder: Path, cluster: Cluster) -> Iterator[Browser]:
    """A browser on the last node, which reaches only the head, and that accepts the controller's own certificate."""
    install_chromium()
    webdriver = importlib.import_module("selenium.webdriver")
    options = webdriver.ChromeOptions()
    # Chromium drops its requests when an interface comes or goes, as those of other labs do on this machine.
    program = folder / "chromium.sh"
    command = shlex.join(map(str, cluster.nodes[-1].inside(["/usr/bin/chromium"])))
    program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
    program.chmod(0o755)
    options.binary_location = str(program)
    options.add_argument("--remote-debugging-pipe")
    for flag in ("--headless", "--no-sandbox", "--no-proxy-server", "--ignore-certificate-errors"):
        options.add_argument(flag)
    options.add_argument(f"--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE {cluster.nodes[0].address}")
    options.add_argument(f"--user-data-dir={folder}/chromium")
    options.ignore_local_proxy_environment_variables()
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    service = webdriver.chrome.service.Service("/usr/bin/chromedriver")
    with webdriver.Chrome(service=service, options=options) as driver:
        browser = Browser(driver)
        browser.use("desk")
        yield browser
