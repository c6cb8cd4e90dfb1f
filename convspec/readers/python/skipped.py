"""Looks through the statements that did not run for any that may change what the model was built from.

`effects` chooses what to run from a statement's text alone, and may miss one. By now the model's layers and data exist,
so each statement is followed to the very objects that it stores into, or hands to code that cannot be read.
"""

from __future__ import annotations

import ast
import math
import re
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from types import CodeType

from convspec.diagnostics.words import listed
from convspec.readers.python import libraries
from convspec.readers.python.effects import NOT_OF_SHAPES, Function
from convspec.readers.python.execution import Execution, Halted
from convspec.readers.python.following import Follower, Handover, Store, TooLong
from convspec.readers.python.heap import Heap, Real, Scope, Value, is_array, is_frozen, layers_in, one
from convspec.readers.python.script import Script
from convspec.readers.python.steps import Import, ScriptStep

# By its last name, unknown code that most likely only looks. That is a guess, so the result says that it is assumed.
_LIKELY_LOOKS = re.compile(
    r"[A-Z]\w*|__\w+__|step|loss|criterion"
    r"|\w*(print|format|log|save|dump|write|show|plot|summary|export|init|watch|train|test|eval|valid|predict|infer"
    r"|fit|profile|flops|count|optimizer|param|config|weights|checkpoint|unwrap|clone|seed)\w*"
)
_FINDS_BY_TEXT = {"getattr", "globals", "locals", "vars", "eval", "__dict__"}


class _Risk(IntEnum):
    NONE = 0
    ASSUMED = 1
    DOUBTED = 2


_RUNS_TEXT = {"builtins.exec": _Risk.DOUBTED, "builtins.eval": _Risk.ASSUMED}


def review(scripts: Mapping[str, Script], execution: Execution, target: str, error: Exception | None = None) -> None:
    """Once the model has run: doubt each statement that may change it, and name those that are trusted not to.

    If building it raised `error`, only the statements before that count. None is trusted, as one may prevent the error.
    """
    cause, end = error and error.__cause__, math.inf
    if isinstance(cause, Halted):
        end, cause = cause.index, cause.__cause__
    if isinstance(cause, FileNotFoundError):
        execution.files_read_until = end
    steps = sorted(((step, x) for x in scripts.values() for step in x.steps), key=lambda pair: pair[0].index)
    heap = Heap(scripts)
    follower, needs = Follower(heap), _Needs(steps, target, heap, execution)
    trusted: dict[str, None] = {}
    needs_main = any(step.is_main and step.code for step, _ in steps)
    for step, script, bound in [(step, script, step.bound) for step, script in steps]:  # a test may yet run more
        if step.index >= end:
            break
        if bound is not None:
            for name, value in bound.items():
                heap.bind(script, name, value, step)
            continue
        span, why = script.span(step), "may change a layer or its settings"
        name = script.given_back.get(step, "")
        before = heap.variable(script, name)
        try:
            risk = max((needs.risk(each, step) for each in follower.follow(step.node, script)), default=_Risk.NONE)
        except (TooLong, RecursionError):
            risk, why = _Risk.DOUBTED, "leads through more code than convspec follows"
        if name and (not before or heap.variable(script, name) != before):
            risk, why = _Risk.DOUBTED, f"may replace `{name}`"
        if not risk or execution.doubts_line(span):
            continue
        if step.is_main and not needs_main:
            if risk is _Risk.DOUBTED:
                execution.assume_imported(span.line)
        elif script.may_be_reached(step):
            if risk is _Risk.DOUBTED or error:
                execution.doubt(Halted(span, why))
            else:
                trusted[f"{span.file}:{span.line}"] = None
    if trusted:
        execution.assume(f"that {listed(trusted)} leave{'s' * (len(trusted) == 1)} the model as it is")


class _Needs:
    """What the model may have read, and until which step."""

    def __init__(
        self, steps: Sequence[tuple[ScriptStep, Script]], target: str, heap: Heap, execution: Execution
    ) -> None:
        self._steps = [(step, script) for step, script in steps if step.code]
        self._target, self._heap, self._execution = target, heap, execution

    @cached_property
    def _names(self) -> dict[str, float]:
        """The globals and attributes in code that ran or may have. A definition's may be read at any time."""
        found: dict[str, float] = {self._target: math.inf}
        waiting = [step for step, _ in self._steps if not isinstance(step.node, Import) or step.node.names[0].asname]
        while ready := {
            step
            for step in waiting
            if not isinstance(step.node, Function)
            or step.node.decorator_list
            or not found.keys().isdisjoint({step.node.name, *_FINDS_BY_TEXT})
        }:
            waiting = [step for step in waiting if step not in ready]
            for step in ready:
                assert step.code is not None
                is_class = isinstance(step.node, ast.ClassDef)
                for name, until in _names_in(step.code, math.inf if is_class else step.index):
                    found[name] = max(until, found.get(name, until))
        return found

    @cached_property
    def _reads(self) -> list[tuple[tuple[Script, str], Value, float]]:
        return [
            ((script, name), self._heap.of(value), min(until, self._names.get(name, -1)))
            for script in {script for _, script in self._steps}
            for name, value, until in script.reads()
        ]

    @cached_property
    def _objects(self) -> dict[Hashable, float]:
        """A library goes by the name of its package."""
        roots: dict[float, Value] = {}
        for _, value, until in self._reads:
            until = math.inf if layers_in(value) else until
            roots[until] = value | roots.get(until, value)
        found = {each: until for until in sorted(roots) for each in self._heap.reach(roots[until])}
        in_order = sorted(found.items(), key=lambda pair: pair[1])
        return found | {name.partition(".")[0]: until for name, until in in_order if isinstance(name, str)}

    @cached_property
    def _weights(self) -> set[Real]:
        """The layers' tensors, whose values say nothing of shapes."""
        arrays = filter(is_array, self._heap.reach(layers_in(frozenset(self._objects))))
        return {each for each in arrays if isinstance(each, Real) and type(each.value).__module__ != "numpy"}

    def risk(self, event: Store | Handover, step: ScriptStep) -> _Risk:
        if isinstance(event, Store):
            return self._of_store(event, step)
        is_read_later = self._execution.files_read_until > step.index and libraries.WRITES_FILES.fullmatch(event.name)
        return max(self._of_handover(event, step), _Risk.ASSUMED if is_read_later else _Risk.NONE)

    def _read_later(self, owner: Script, step: ScriptStep) -> list[str]:
        return [name for (script, name), _, until in self._reads if script is owner and until > step.index]

    def _is_needed(self, token: Hashable, step: ScriptStep) -> bool:
        if isinstance(token, Script):
            return bool(self._read_later(token, step))
        return isinstance(token, Real | Scope | str) and self._objects.get(token, -1) > step.index

    def _of_setting(self, name: str, step: ScriptStep) -> _Risk:
        """Any library may read the environment."""
        if "()" in name or libraries.NO_SETTING.match(name):
            return _Risk.NONE
        if name.startswith(("os.", "sys.", "dotenv.")):
            return _Risk.ASSUMED
        return _Risk.DOUBTED if self._is_needed(name.partition(".")[0], step) else _Risk.NONE

    def _of_store(self, store: Store, step: ScriptStep) -> _Risk:
        owner, key = store
        if isinstance(owner, str):
            return self._of_setting(f"{owner}.{key}", step)
        if isinstance(owner, Script):
            is_read = any(key in (name, None) for name in self._read_later(owner, step))
            return _Risk.DOUBTED if is_read and key not in step.effects.binds else _Risk.NONE
        if not self._is_needed(owner, step):
            return _Risk.NONE
        if is_array(owner):
            return _Risk.ASSUMED if key == "data" or owner not in self._weights else _Risk.NONE
        if not isinstance(owner, Real):
            return _Risk.DOUBTED
        if layers_in(one(owner)) and key in NOT_OF_SHAPES:
            return _Risk.NONE
        is_of_layer = layers_in(one(owner) | self._heap.items(one(owner), key)) and _has(owner.value, key)
        is_read = not isinstance(key, str) or is_of_layer or self._execution.mentions(key)
        return _Risk.DOUBTED if is_read else _Risk.ASSUMED

    def _of_handover(self, handover: Handover, step: ScriptStep) -> _Risk:
        name, first, rest, is_for_effect = handover
        last, package = name.rpartition(".")[2], name.partition(".")[0]
        if libraries.SETS_UP.match(name) and (risk := self._of_setting(name, step)):
            return risk
        if name in _RUNS_TEXT:
            return _RUNS_TEXT[name]
        if libraries.LEAVES_ALL.fullmatch(name):
            return _Risk.NONE
        objects = (each for each in self._heap.reach(first | rest) if isinstance(each, Real | Script))
        needed = frozenset(each for each in objects if self._is_needed(each, step) and not is_frozen(each))
        if layers_in(needed):
            return _Risk.ASSUMED if _LIKELY_LOOKS.fullmatch(last) else _Risk.DOUBTED
        if libraries.RESHAPES.fullmatch(name):
            return _Risk.DOUBTED if needed & first else _Risk.NONE
        if libraries.LEAVES_DATA.fullmatch(name):
            return _Risk.NONE
        is_method = "()" in name or name == last
        if package == "torch" or (is_method and any(hasattr(each.value, last) for each in self._weights & needed)):
            # A tensor's operation changes only the values of its first argument.
            return _Risk.ASSUMED if needed & first - self._weights else _Risk.NONE
        if needed - self._weights and is_for_effect and not _LIKELY_LOOKS.fullmatch(last):
            return _Risk.DOUBTED
        # A library that the model comes from may have settings of its own.
        has_settings = not is_method and package not in sys.stdlib_module_names and self._is_needed(package, step)
        return _Risk.ASSUMED if needed or has_settings else _Risk.NONE


def _names_in(code: CodeType, until: float) -> Iterator[tuple[str, float]]:
    yield from ((name, until) for name in code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names_in(inner, math.inf)


def _has(value: object, key: object) -> bool:
    return isinstance(value, dict) or hasattr(value, str(key)) or hasattr(type(value), "__setitem__")
