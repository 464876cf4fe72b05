"""`backup` and `restore`."""

import contextlib
import sqlite3

from harness import Metrics, assert_explains, eventually
from lab import fetch


def restore(bench, backup):
    cluster = bench.cluster
    cluster.controller.stop()
    bench.sparkd("restore", backup)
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


def test_what_the_backup_ran_starts_once_confirmed_with_its_mods_and_secrets(bench):
    backup = bench.folder / "backup"
    bench.pipe(b"hf_made-up", "secret", "set", "HF_TOKEN")
    bench.run("--apply-mod", bench.mod("patch", "echo the mod ran"))
    bench.sparkd("backup", backup)
    assert backup.stat().st_mode & 0o077 == 0
    bench.cluster.reset()

    restore(bench, backup)
    assert "It will be started" in bench.sparkd("restore").stdout
    bench.assert_nothing_runs()
    bench.sparkd("restore", "--yes")
    bench.await_phase("ready")
    assert bench.ranks()[1]["environ"]["HF_TOKEN"] == "hf_made-up"
    assert "the mod ran" in bench.sparkd("logs", "demo").stdout


def test_a_damaged_or_later_backup_is_refused_and_changes_nothing(bench):
    good = bench.folder / "good"
    bench.sparkd("backup", good)
    assert_explains(bench.sparkd("restore", good, check=False), 1, "the controller runs")
    assert_explains(bench.sparkd("backup", bench.recipe, check=False), 2, "is no backup")
    cut, later = bench.folder / "cut", bench.folder / "later"
    cut.write_bytes(good.read_bytes()[:-5000])
    later.write_bytes(good.read_bytes())
    with contextlib.closing(sqlite3.connect(later)) as database:
        database.execute("PRAGMA user_version = 99")

    bench.cluster.controller.stop()
    stored = (bench.cluster.controller_dir / "sparkd.db").read_bytes()
    for file, phrase in ((cut, "damaged"), (later, "too new"), (bench.recipe, "backup")):
        result = bench.sparkd("restore", file, check=False)
        assert result.returncode != 0
        assert phrase in result.stderr
    assert (bench.cluster.controller_dir / "sparkd.db").read_bytes() == stored
