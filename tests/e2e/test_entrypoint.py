"""What the entrypoint needs of an image. tests/agent/payload has the rest of its behaviour."""

import pytest

from harness import assert_explains
from lab import IMAGE

pytestmark = pytest.mark.usefixtures("needs_own_docker")


def run_in_changed_image(harness, change, *arguments):
    node = harness.cluster.nodes[0]
    node.docker("run", "--name=source", "--network=none", IMAGE, "sh", "-ec", change)
    try:
        node.docker("commit", "source", "changed:latest")
    finally:
        node.docker("rm", "source")
    return harness.run("--solo", "--hosts", node.name, "-t", "changed:latest", *arguments, check=False)


def test_an_image_without_bash_or_coreutils_serves_under_sh(harness):
    harness.recipe.write_text(
        harness.recipe.read_text() + "pre_exec: echo hook >> note\npost_exec: echo post >> note\n"
    )
    mod = harness.mod("note", 'echo mod >> "$WORKSPACE_DIR/note"')
    settings = harness.write("settings.env", "FROM_FILE=yes\n")
    change = "cd /usr/bin; rm bash timeout chmod chown cp mkdir grep /usr/sbin/chroot rm"
    options = ["-v", f"{settings}:/settings.env", "-o", "env_file=/settings.env", "-o", "user=nobody"]
    result = run_in_changed_image(harness, change, "--apply-mod", mod, "-e", "FAKE_READ=note", *options)
    assert result.returncode == 0, result.stderr
    (rank,) = harness.ranks()
    assert (rank["uid"], rank["environ"]["HOME"], rank["environ"]["FROM_FILE"]) == (65534, "/tmp", "yes")
    assert list(rank["files"].values()) == ["hook\nmod\npost\n"]
    assert harness.pipe(b"echo $0 $FAKE_READ", "exec", "demo").stdout == b"/usr/bin/sh note\n"


def test_an_image_without_a_shell_leaves_the_old_deployment_serving(harness):
    harness.run()
    serving = harness.processes()
    result = run_in_changed_image(harness, "rm /usr/bin/bash /usr/bin/sh")
    assert_explains(result, 1, "neither bash nor sh", "still serves")
    assert harness.processes() == serving
