"""`backup` and `restore`."""

import contextlib
import sqlite3

from harness import Metrics, assert_explains, eventually
from lab import fetch


def restore(harness, backup):
    cluster = harness.cluster
    cluster.controller.stop()
    harness.sparkd("restore", backup)
    cluster.start_controller()
    for node in cluster.nodes:
        node.wait_online()


def test_an_old_backup_under_a_newer_deployment_stops_nothing(either):
    backup = either.folder / "old.backup"
    either.run("-e", "WORD=old")
    assert either.report("backup", backup)["deployments"] == ["demo"]
    either.run("-e", "WORD=new")
    serving, endpoint = either.processes(), either.status()["endpoint"]

    restore(either, backup)
    report = either.report("restore")
    assert report["held"]
    assert any("newer than the backup" in it for it in report["differences"])
    assert Metrics(either.cluster).value("sparkd_restore_unconfirmed") == 1
    for refused in (either.run(check=False), either.sparkd("stop", "demo", check=False)):
        assert_explains(refused, 1, "sparkd restore")
    assert either.processes() == serving

    assert not either.report("restore", "--yes")["held"]
    either.cluster.kill_controller()
    either.cluster.start_controller()
    eventually(lambda: "orphaned" in either.sparkd("status").stdout)
    for refused in (either.run(check=False), either.sparkd("logs", "demo", check=False)):
        assert_explains(refused, 1, "orphaned", "sparkd stop demo")
    assert either.processes() == serving
    assert fetch(endpoint + "/v1/completions", {"model": "fake/model", "prompt": "a"}).status == 200


def test_what_the_backup_ran_starts_once_confirmed_with_its_mods_and_secrets(harness):
    backup = harness.folder / "backup"
    harness.pipe(b"hf_made-up", "secret", "set", "HF_TOKEN")
    harness.run("--apply-mod", harness.mod("patch", "echo the mod ran"))
    harness.sparkd("backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    harness.cluster.reset()

    restore(harness, backup)
    assert "It will be started" in harness.sparkd("restore").stdout
    harness.assert_nothing_runs()
    harness.sparkd("restore", "--yes")
    harness.await_phase("ready")
    assert harness.ranks()[1]["environ"]["HF_TOKEN"] == "hf_made-up"
    assert "the mod ran" in harness.sparkd("logs", "demo").stdout


def test_a_profile_comes_back_from_a_backup_with_its_mods(local):
    backup = local.folder / "backup"
    local.run("--apply-mod", local.mod("patch", "echo the profile has this mod"))
    local.sparkd("profile", "save", "day")
    local.sparkd("rm", "demo")
    local.sparkd("backup", backup)
    local.sparkd("profile", "rm", "day")

    restore(local, backup)
    local.sparkd("restore", "--yes")
    local.sparkd("profile", "use", "day")
    local.sparkd("profile", "rm", "day")
    assert "the profile has this mod" in local.sparkd("logs", "demo").stdout


def test_a_damaged_or_later_backup_is_refused_and_changes_nothing(harness):
    good = harness.folder / "good"
    harness.sparkd("backup", good)
    assert_explains(harness.sparkd("restore", good, check=False), 1, "the controller runs")
    assert_explains(harness.sparkd("backup", harness.recipe, check=False), 2, "is no backup")
    cut, later = harness.folder / "cut", harness.folder / "later"
    cut.write_bytes(good.read_bytes()[:-5000])
    later.write_bytes(good.read_bytes())
    with contextlib.closing(sqlite3.connect(later)) as database:
        database.execute("PRAGMA user_version = 99")

    harness.cluster.controller.stop()
    stored = (harness.cluster.controller_dir / "sparkd.db").read_bytes()
    for file, phrase in ((cut, "damaged"), (later, "too new"), (harness.recipe, "backup")):
        result = harness.sparkd("restore", file, check=False)
        assert result.returncode != 0
        assert phrase in result.stderr
    assert (harness.cluster.controller_dir / "sparkd.db").read_bytes() == stored
