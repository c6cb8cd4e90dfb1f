"""The rules' documentation is complete, current, and true of its examples."""

import ast
import json
import re
from pathlib import Path

import pytest

from convspec.rules import catalog
from tests.support import ROOT
from tests.support.commands import run

EXAMPLES = [(rule.name, example) for rule in catalog.rules() for example in rule.examples]
# Where the rule's name stands among the arguments of each call that makes a finding.
MAKERS = {"Diagnostic": 0, "fault": 0, "fail": 0, "Need": 1, "need": 1, "prefer": 1, "warning": 0, "warn": 0}


@pytest.mark.parametrize(("name", "example"), EXAMPLES, ids=[f"{n}-{'bad' if e.bad else 'good'}" for n, e in EXAMPLES])
def test_example(name, example, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(example.arguments[-1]).write_text(example.text, encoding="utf-8")
    status, printed = run(*example.arguments, "--strict", "--format", "json")
    found = {(d["rule"], d["severity"]) for result in json.loads(printed)["results"] for d in result["diagnostics"]}
    if example.bad:
        assert (name, catalog.rule(name).severity) in found
    else:
        assert status == 0
        assert name not in dict(found)


@pytest.mark.parametrize("rule", catalog.rules(), ids=catalog.names())
def test_page_is_well_formed(rule):
    assert rule.severity in ("error", "warning", "info")
    assert rule.summary.endswith(".")
    assert rule.text
    assert not re.search(r"```\w+ ", rule.text)
    if rule.name in catalog.checks():
        assert {example.bad for example in rule.examples} == {True, False}


def emitted_names():
    """With those that pass through a constant, or a choice between two."""
    trees = [ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "convspec").rglob("*.py")]
    constants = {}
    for statement in (statement for tree in trees for statement in tree.body):
        if isinstance(statement, ast.Assign | ast.AnnAssign) and isinstance(statement.value, ast.Constant):
            for target in getattr(statement, "targets", None) or [statement.target]:
                constants.setdefault(name_of(target), []).append(statement.value.value)

    def values(node):
        if isinstance(node, ast.IfExp):
            return values(node.body) + values(node.orelse)
        return [node.value] if isinstance(node, ast.Constant) else constants.get(name_of(node), [])

    for call in (node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Call)):
        place = MAKERS.get(name_of(call.func))
        given = [keyword.value for keyword in call.keywords if keyword.arg == "rule"]
        for node in given + (call.args[place : place + 1] if place is not None else []):
            yield from (value for value in values(node) if re.fullmatch("[a-z-]+", str(value)))


def name_of(node):
    return getattr(node, "id", None) or getattr(node, "attr", "")


def test_every_rule_in_the_code_has_a_page():
    emitted = set(emitted_names())
    assert set(catalog.names()) - set(catalog.checks()) <= emitted  # no page is left over, and the search misses none
    assert "accidental-broadcast" in emitted  # only ever through a constant
    assert emitted - set(catalog.names()) <= {"partial"}  # a status, which an annotation shows like a finding


def test_manual_is_current():
    assert run("explain", "--format", "markdown") == (0, (ROOT / "docs/rules.md").read_text(encoding="utf-8")), (
        "run `make rules`"
    )


def test_explain_prints_the_manuals_text():
    manual = run("explain", "--format", "markdown")[1]
    listing = run("explain")[1]
    for name in catalog.names():
        assert f"## {run('explain', name)[1]}" in manual
        assert re.search(f"^{name} ", listing, re.MULTILINE)


def test_explain_as_json():
    (entry,) = json.loads(run("explain", "gridding", "--format", "json")[1])["rules"]
    assert (entry["name"], entry["severity"]) == ("gridding", "warning")
    assert entry["text"] in run("explain", "gridding")[1]


@pytest.mark.parametrize("typed", ["Unread_Input", "[unread-input]", "warning[unread-input]:"])
def test_explain_takes_a_name_as_it_is_copied(typed):
    assert run("explain", typed) == run("explain", "unread-input")


@pytest.mark.parametrize(("typed", "hint"), [("checkerbord", "did you mean `checkerboard`"), ("../catalog", "lists")])
def test_explain_refuses_an_unknown_rule(typed, hint):
    status, printed = run("explain", typed)
    assert status == 2
    assert hint in printed
