"""What any release has stored opens whole."""

import json
import tarfile

import pytest

from lab.commands import run
from released_state import ARCHIVES, Daemons


def assert_holds(now, then, place):
    """Checks that `now` has all that `then` had. Later versions may add fields."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{place}.{key}")
    elif isinstance(then, list):
        for index, (own, earlier) in enumerate(zip(now, then, strict=True)):
            assert_holds(own, earlier, f"{place}[{index}]")
    else:
        assert now == then, place


ASK = """
import sys, urllib.request as web
body, key = b'{"model": "coding", "messages": []}', {"Authorization": "Bearer " + sys.argv[1]}
print(web.urlopen(web.Request("http://127.0.0.1:8433/v1/chat/completions", body, key)).read().decode())
"""


@pytest.mark.usefixtures("needs_namespaces")
@pytest.mark.parametrize("version", sorted(it.name.removesuffix(".tar.gz") for it in ARCHIVES.glob("*.tar.gz")))
def test_a_released_state_reports_the_same_and_serves_again(version, tmp_path):
    with tarfile.open(ARCHIVES / f"{version}.tar.gz") as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    with Daemons(tmp_path) as daemons:
        daemons.start_controller()
        daemons.start_agent()
        for words, report in expected["reports"]:
            assert_holds(daemons.report(*words), report, " ".join(words))
        assert [it["name"] for it in daemons.report("webhook", "list")["webhooks"]] == ["closed"]
        daemons.sparkd("job", "get", "done")
        assert (tmp_path / "done/file").read_text() == "kept\n"
        assert "rank 0 exits" in daemons.sparkd("logs", "old", "--failed").stdout

        daemons.callback(daemons.sparkd, "rm", "--all", "--now")
        daemons.sparkd("start", "old")
        reply = json.loads(run([*daemons.inside, "python3", "-c", ASK, expected["key"]]).stdout)
        assert reply["fake_request"]["temperature"] == 0.6
        shown = daemons.sparkd("exec", "old", "--", "sh", "-c", 'test "$GREETING" = "caf\u00e9 s3cret" && echo same')
        assert shown.stdout == "same\n"

        assert daemons.report("set", "old", "-e", "ADDED=1")["changes"] == ["variable ADDED: added, 1"]
        assert daemons.sparkd("exec", "old", "--", "printenv", "ADDED").stdout == "1\n"
