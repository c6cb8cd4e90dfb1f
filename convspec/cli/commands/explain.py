"""Print a rule's documentation, or list the rules."""

from __future__ import annotations

import argparse
import shutil
import textwrap

from convspec.cli import options
from convspec.cli.printing import print_json
from convspec.diagnostics import UsageError
from convspec.diagnostics.words import did_you_mean, shortened
from convspec.rules import catalog
from convspec.rules.catalog import Rule

_SEVERITIES = ("error", "warning", "info")
_PREFACE = """\
# Rules

<!-- Generated from convspec/rules/docs by `make rules`. -->

Every finding carries the name of a rule, and `convspec explain RULE` prints that rule's section of this page.
An error makes the exit code 1; so does a warning under `--strict`. Findings of severity `info` are always in
the JSON, and are shown elsewhere with `--show-info`.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("rule", nargs="?", metavar="RULE", help="the name in a finding's brackets (default: list all)")
    options.add_format(parser, ("text", "json", "markdown"))


def run(args: argparse.Namespace) -> int:
    every = sorted(catalog.rules(), key=lambda rule: _SEVERITIES.index(rule.severity))
    rules = every if args.rule is None else [_named(args.rule)]
    if args.format == "json":
        entries = [{"name": r.name, "severity": r.severity, "summary": r.summary, "text": r.text} for r in rules]
        print_json({"rules": entries})
    elif args.rule is not None:
        print(_page(rules[0], "## " if args.format == "markdown" else ""))
    else:
        print(_manual(rules) if args.format == "markdown" else _listing(rules))
    return 0


def _named(text: str) -> Rule:
    """A name is also taken as a finding shows it: `warning[checkerboard]:`."""
    name = text.strip().rstrip("]:").rpartition("[")[2].lower().replace("_", "-")
    if name not in catalog.names():
        hint = did_you_mean(name, catalog.names()) or "; `convspec explain` lists them"
        raise UsageError(f"there is no rule `{shortened(text)}`{hint}")
    return catalog.rule(name)


def _page(rule: Rule, heading: str) -> str:
    return f"{heading}{rule.name}\n\n{rule.severity.capitalize()}. {rule.summary}\n\n{rule.text}"


def _listing(rules: list[Rule]) -> str:
    longest = max(len(rule.name) for rule in rules)
    lines = []
    for rule in rules:
        lead = f"{rule.name:{longest}}  {rule.severity:7}  "
        width = max(shutil.get_terminal_size().columns, len(lead) + 30)
        lines += textwrap.wrap(rule.summary, width, initial_indent=lead, subsequent_indent=" " * len(lead))
    return "\n".join(lines)


def _manual(rules: list[Rule]) -> str:
    rows = [f"| [`{rule.name}`](#{rule.name}) | {rule.severity} | {rule.summary} |" for rule in rules]
    index = "\n".join([_PREFACE, "| rule | severity | what it finds |", "| --- | --- | --- |", *rows])
    return "\n\n".join([index, *(_page(rule, "## ") for rule in rules)])
