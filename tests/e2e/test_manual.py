"""The help and the docs, against the real parser."""

import collections
import re
import shlex

from harness import BINARY, ROOT
from lab.commands import run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def helps(*path):
    text = run([BINARY, *path, "--help"]).stdout
    yield path, text
    for name in re.findall(r"(?m)^  (\w[\w-]*) ", text.partition("Subcommands:")[2].partition("\n\n")[0]):
        yield from helps(*path, name)


def complaint(command):
    """Nothing is run."""
    words = shlex.split(re.sub(r" [<>|] [^']*$", "", command), comments=True)
    return run([BINARY, "parse", "--", *words[1:]], check=False).stderr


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


def test_the_earlier_names_of_flags_still_parse():
    for command in ("export a -o f --revision 2", "alias set a b --force x=1"):
        assert complaint(f"sparkd {command}") == ""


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
        whole += re.findall(r"(?m)^(?:sudo )?(sparkd .*)", "\n".join(pieces[1::2]))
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
    assert [it.name for it in PAGES[1:] if f"(docs/{it.name})" not in PAGES[0].read_text()] == []
