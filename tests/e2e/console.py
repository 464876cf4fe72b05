"""The console in a browser, for the tests. The screenshots go to build/screenshots."""

import contextlib
import shlex

from harness import ROOT, or_skip
from lab import wait_until
from lab.browser import WIDTHS, install_chromium, open_browser

SCREENSHOTS = ROOT / "build/screenshots"


@contextlib.contextmanager
def browser_for(cluster, folder, device="desk"):
    or_skip("Chromium", install_chromium)
    with open_browser(folder, cluster) as browser:
        browser.use(device)
        yield browser


def sign_in(browser, cluster, cwd=None):
    browser.driver.get(cluster.console_link(cwd=cwd))
    browser.expect("live", "#connection")


def look(browser, name):
    """Checks that the page fits its width, follows the colour scheme and has logged nothing, and saves pictures."""
    for scheme in ("dark", "light"):
        browser.prefer(scheme)
        red = browser.script("return +getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        assert (red > 128) == (scheme == "light")
        if scheme == "light" or browser.device == "desk":
            browser.save(SCREENSHOTS / f"{browser.device}-{scheme}-{name}.png")
    assert browser.script("return document.documentElement.scrollWidth") <= WIDTHS[browser.device][0], name
    assert browser.errors() == []


def confirm(browser, button, command):
    """Presses a dialog's button, after checking the command that it shows, and waits for the outcome."""
    browser.expect(f"sparkd {command}", "dialog[open] .shell")
    browser.press(button)
    await_outcome(browser)


def await_outcome(browser):
    is_idle = "return !document.querySelector('dialog[open] footer .spinner')"
    assert wait_until(lambda: browser.script(is_idle), 60, longest_pause_s=0.2)


def typed(options):
    return shlex.join(map(str, options))
