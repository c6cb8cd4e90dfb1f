"""The models that a target stands for, as far as that can be told without running anything."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from convspec.diagnostics import Span, UsageError
from convspec.diagnostics.source import Source
from convspec.readers.python.comments import Comment, declared_in
from convspec.readers.python.source import defined_name, line_span, parse, statements
from convspec.readers.python.target import Target


class PythonModel(NamedTuple):
    """A model that is named, declared or guessed, and not yet built."""

    target: Target
    title: str
    """What tells it from the file's other models."""
    span: Span | None = None
    """Where it is defined."""
    comment: Comment | None = None
    is_guess: bool = False
    """Nobody named or declared it, so it is no fault if it cannot be built."""
    is_variable: bool = False
    """The guess is of something that is built already, so it is never called."""


def models_of(target: Target, source: Source | None, *, only_declared: bool = False) -> list[PythonModel]:
    """`source` is None for an installed module. Raises `NetworkError` if the file is not valid Python."""
    if source is None:
        return [PythonModel(target, target.call)]
    tree = parse(source)
    lines = {defined_name(statement): statement.lineno for statement in statements(tree.body)}
    declared = [each for each in declared_in(source, tree) if not target.name or each.owner in (target.name, None)]
    found = _declared(target, source, declared)
    if target.name and not any(each.owner for each in declared):
        line = lines.get(target.name.partition(".")[0])
        return [*found, PythonModel(target, target.call, line_span(source, line) if line else None)]
    if found or only_declared:
        return found
    from convspec.readers.models.candidates import candidates

    guesses = [
        PythonModel(named, named.call, line_span(source, each.line), is_guess=True, is_variable=each.is_variable)
        for each in candidates(tree)
        for named in [Target(target.place, each.name, each.args, each.kwargs)]
    ]
    if not guesses:
        hint = f"name the class or function that builds one, as in {target.place}:Net"
        raise UsageError(f"found no model in {target.place}; {hint}")
    return guesses


def _declared(target: Target, source: Source, comments: Sequence[Comment]) -> list[PythonModel]:
    counts, models = Counter(each.owner for each in comments), []
    for each in comments:
        named = target._replace(name=each.owner or "")
        title = named.call if counts[each.owner] == 1 else f"{named.call} (line {each.span.line})"
        models.append(PythonModel(named, title, line_span(source, each.owner_line), each))
    return models
