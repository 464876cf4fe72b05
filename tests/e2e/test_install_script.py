"""How the install script chooses and checks a package. test_package.py has it install one."""

import hashlib
import platform
import subprocess

import pytest

from harness import ROOT, assert_explains
from lab.commands import run
from packages import served

SCRIPT = ROOT / "deploy/install.sh"
SUITE = platform.freedesktop_os_release()["VERSION_CODENAME"]
ARCHITECTURE = run(["dpkg", "--print-architecture"]).stdout.strip()
OURS = f"sparkd_0.10.0_{SUITE}_{ARCHITECTURE}.deb"
OTHERS = [f"sparkd_0.11.0_{SUITE}_riscv64.deb", f"sparkd_0.11.0_other_{ARCHITECTURE}.deb"]


@pytest.fixture
def download(tmp_path):
    """Runs the script against a release with these files, and returns its result and what it has saved."""
    release, home = tmp_path / "release", tmp_path / "home"
    for folder in (release, home):
        folder.mkdir()

    def attempt(names, line="{sum}  {name}\n", content="{name}", path="/"):
        for name in names:
            (release / name).write_text(content.format(name=name))
        sums = (line.format(sum=hashlib.sha256(it.encode()).hexdigest(), name=it) for it in names)
        (release / "SHA256SUMS").write_text("".join(sums))
        with served(release, "127.0.0.1") as address:
            result = run(["sh", SCRIPT, address + path, "--download"], cwd=home, check=False)
        return result, [it.name for it in home.iterdir()]

    return attempt


@pytest.mark.parametrize("line", ["{sum}  {name}\n", "{sum} *{name}\r\n", "{sum}  {name} \n"])
def test_it_takes_the_newest_package_for_this_machine(download, line):
    result, saved = download([*OTHERS, OURS, OURS.replace("0.10.0", "0.9.0")], line)
    assert saved == [OURS]
    assert f"sparkd upgrade ./{OURS}" in result.stdout


@pytest.mark.parametrize(
    ("release", "cause"),
    [
        ({"names": [OURS], "content": "cut short"}, "does not match its checksum"),
        ({"names": OTHERS}, f"no package for {SUITE}_{ARCHITECTURE}, only {' '.join(OTHERS)}"),
        ({"names": [OURS], "line": "<html>Sign in</html>\n"}, "lists no package"),
        ({"names": [OURS], "line": "{sum}  ../{name}\n"}, "lists no package"),
        ({"names": [OURS], "path": "/elsewhere"}, "cannot download"),
    ],
)
def test_it_keeps_nothing_of_a_bad_release(download, release, cause):
    result, saved = download(**release)
    assert_explains(result, 1, cause)
    assert saved == []


@pytest.mark.parametrize("words", [[], ["--download"], ["example"], ["http://127.0.0.1:1", "--force"]])
def test_it_needs_an_address(words):
    assert_explains(run(["sh", SCRIPT, *words], check=False), 2, "the release's address")


def test_a_script_that_is_cut_short_does_nothing():
    text = SCRIPT.read_text().rpartition("main")[0]
    result = subprocess.run(["sh", "-s", "http://127.0.0.1:1"], input=text, capture_output=True, text=True, check=True)
    assert result.stdout + result.stderr == ""
