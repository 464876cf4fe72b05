"""The help and the docs, against the real program and the lists in its source."""

import collections
import re
import shlex

import pytest

from harness import BINARY, ROOT
from lab.commands import run

DOCS = ROOT / "docs"
INDEX = DOCS / "README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def helps(*path):
    text = run([BINARY, *path, "--help"]).stdout
    yield path, text
    for name in re.findall(r"(?m)^  (\w[\w-]*) ", text.partition("Subcommands:")[2].partition("\n\n")[0]):
        yield from helps(*path, name)


def complaint(command):
    """Nothing is run."""
    words = shlex.split(re.sub(r" [<>|] [^']*$", "", command), comments=True)
    return run([BINARY, "parse", "--", *words[1:]], check=False).stderr


def reference(name):
    return (DOCS / "reference" / name).read_text()


def first_column(text):
    """The names in backticks that open the rows of a page's tables."""
    return {name for cell in re.findall(r"(?m)^\| (`[^|]*)", text) for name in re.findall(r"`([^`]+)`", cell)}


def found_in_source(pattern, *globs):
    return {it for glob in globs for path in ROOT.glob(glob) for it in re.findall(pattern, path.read_text())}


def plan(folder, *arguments, recipe="model: org/name\n"):
    (folder / "recipe.yaml").write_text(recipe)
    return run([BINARY, "plan", folder / "recipe.yaml", "--assume-nodes", "1", *arguments], check=False)


def test_the_check_can_fail():
    assert complaint("sparkd job list --json") == ""
    assert all(complaint(it) for it in ("sparkd job lits", "sparkd status --jsno", "sparkd why", "sparkd top -- a"))


def test_a_wrong_word_is_named_with_what_was_meant():
    assert "has no --jsno; did you mean `--json`?" in complaint("sparkd job list --jsno")
    assert "did you mean `sparkd key list`?" in complaint("sparkd key lits")
    assert "did not expect `b c`" in complaint("sparkd why a b c")
    assert [complaint(f"sparkd {it}") for it in ("key ls", "node rm a", "key rm a", "remove a")] == [""] * 4


def test_sparkruns_verbs_lead_to_ours():
    for verb in ("benchmark", "cluster", "list", "proxy", "search", "setup", "show", "version"):
        said = complaint(f"sparkd {verb}")
        assert "did you mean" not in said
        ours = [complaint(it) for it in re.findall(r"`(sparkd [^`]*)`", said)]
        assert ours, verb
        assert [it for it in ours if it and "required" not in it] == [], verb


def test_a_flag_has_one_long_name_and_one_kind_of_value():
    meanings = collections.defaultdict(set)
    for _, text in helps():
        for names, value in re.findall(r"(?m)^  (-\S+)(?: ([A-Z]\S*))?", text):
            for name in names.split(","):
                meanings[name].add((names.split(",")[-1], value))
    assert len(meanings) > 100
    # As for kubectl, -f is a file to `apply`. An output is a folder wherever it has several files.
    assert {name: kinds for name, kinds in meanings.items() if len(kinds) > 1} == {
        "-f": {("--file", "FILE"), ("--follow", "")},
        "--output": {("--output", "FILE"), ("--output", "DIR")},
    }


def test_every_verb_has_an_example_that_parses():
    verbs = [it for it in helps() if it[0]]
    assert len(verbs) > 100
    for path, text in verbs:
        examples = re.findall(r"(?m)^  (?:sudo )?(sparkd .*)", text.partition("\nExample")[2])
        assert examples, path
        for example in examples:
            assert (example.split()[1 : len(path) + 1], complaint(example)) == (list(path), "")


def test_every_command_in_the_docs_and_the_recipes_parses():
    whole, mentioned = [], []
    for page in PAGES:
        pieces = page.read_text().split("```")
        for block in pieces[1::2]:
            # In a session, only the lines after a prompt are commands.
            start = r"\$ (?:.*\| )?" if block.startswith("console") else "(?:sudo )?"
            whole += re.findall(rf"(?m)^{start}(sparkd [^…\n]*)", block) if page.name != "commands.md" else []
        mentioned += re.findall(r"`(?:sudo )?(sparkd [^`]*)`", " ".join(pieces[::2]))
    for recipe in (ROOT / "recipes").rglob("*.yaml"):
        whole += re.findall(r"(?m)^#   (sparkd .*)", recipe.read_text())
    assert min(len(whole), len(mentioned)) > 50
    assert {it: said for it in whole if (said := complaint(it))} == {}
    # Prose leaves arguments out, and puts optional ones in brackets.
    said = {it: complaint(re.sub(r"[][…]", "", it)) for it in set(mentioned)}
    assert {it: text for it, text in said.items() if text and "required" not in text} == {}


def test_every_link_leads_to_a_page_and_a_heading():
    links = [(page, it) for page in PAGES for it in re.findall(r"\]\((?!http)([^)]+)\)", page.read_text())]
    assert len(links) > 100
    for page, link in links:
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), (page.name, link)
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings], (page.name, link)


def test_the_index_lists_every_page():
    assert [it for it in DOCS.glob("*/*.md") if f"({it.relative_to(DOCS)})" not in INDEX.read_text()] == []


def test_every_path_that_the_internals_name_exists():
    text = " ".join(it.read_text() for it in DOCS.glob("internals/*.md"))
    paths = set(re.findall(r"`((?:agent|cli|core|daemon|deploy|lab|platform|proto|scripts|tests)/[\w./-]*)`", text))
    assert len(paths) > 20
    assert [it for it in paths if not (ROOT / it).exists()] == []


def test_the_reference_has_exactly_the_event_types():
    assert first_column(reference("events.md")) == found_in_source(r'TYPE\(k\w+, "(.*)"\)', "core/model/events.h")


def test_the_reference_has_exactly_the_alerts():
    listed = first_column(reference("metrics.md").partition("## Alerts")[2])
    assert listed == found_in_source(r"alert: (\w+)", "deploy/monitoring/prometheus/alerts.yml")


def test_the_reference_has_every_check_of_the_doctor():
    checks = found_in_source(r'(?:warn|error)\(\s*\{"([a-z-]+)"', "core/doctor/*.cc")
    assert len(checks) > 30
    assert checks - first_column(reference("doctor.md")) == set()


def test_the_reference_has_every_json_field():
    fields = found_in_source(r'\{"([a-z0-9_]+)",', "core/report/json.cc", "cli/output/*json.cc")
    assert len(fields) > 200
    assert fields - set(re.findall(r"`(\w+)(?:\[\])?`", reference("json.md"))) == set()


def test_the_example_recipes_draw_no_warning(tmp_path):
    examples = re.findall(r"(?s)```yaml\n(.*?)```", reference("recipes.md"))
    assert len(examples) > 3
    for number, example in enumerate(examples):
        (tmp_path / f"{number}.yaml").write_text(example)
    assert run([BINARY, "recipe", "lint", "--strict", tmp_path], check=False).returncode == 0


def test_the_ranges_of_the_settings_are_those_of_the_reference(tmp_path):
    ranges = re.findall(r"(?m)^\| `(\w+)` \| (\d+) to (\d+) \|", reference("recipes.md"))
    assert len(ranges) > 6
    for key, lowest, highest in ranges:
        assert f"from {lowest} to {highest}," in plan(tmp_path, "-o", f"sparkd.{key}=-1").stderr, key


@pytest.mark.parametrize(
    ("row", "attempt"),
    [
        ("A recipe or a cluster file", lambda it, kib: plan(it, recipe="model: org/name\n".ljust(kib << 10, "#"))),
        ("A deployment's name", lambda it, length: plan(it, "--name", "n" * length)),
        ("Hooks and mods of a deployment", lambda it, count: plan(it, recipe=f"model: a/b\npre_exec: {['x'] * count}")),
    ],
)
def test_a_limit_is_that_of_the_reference(tmp_path, row, attempt):
    (limit,) = map(int, re.findall(rf"(?m)^\| {row} \| (\d+)", reference("limits.md")))
    assert [attempt(tmp_path, it).returncode for it in (limit, limit + 1)] == [0, 2]
