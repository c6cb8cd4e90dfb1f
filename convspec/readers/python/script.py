"""One of the user's files as a module whose statements run only once something needs them.

Importing it runs its definitions, its plain constants, and what it does to other modules. Any other global is missing
until code reads it. Python then asks the module's builtins, or its `__getattr__`, and these run the statement that
binds the name and those that change its object. Whatever those read is found in the same way.
"""

from __future__ import annotations
import __future__

import ast
import builtins
import importlib
import logging
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import takewhile
from types import ModuleType
from typing import Any

from convspec.diagnostics import Span
from convspec.diagnostics.source import Source
from convspec.readers.python import libraries
from convspec.readers.python.dataflow import DataFlow, GlobalWrite, is_own
from convspec.readers.python.effects import GLOBALS, Function, holders, whole_uses, words
from convspec.readers.python.execution import Deferred, Execution, Forbidden, Halted, unavailable
from convspec.readers.python.source import Definition, defined_name, is_main_guard, line_span, shown, statements
from convspec.readers.python.steps import STAR, Import, ScriptStep, steps

_MISSING: Any = object()
_STORED = "__convspec_stored__"
_FRAMES_PER_STEP = 16
_SCALARS = (int, float, str, bytes, type(None))
_IMMUTABLE = (*_SCALARS, tuple, frozenset, ModuleType)


class LazyModule(ModuleType):
    """A module that asks its `Script` for each attribute that it lacks."""

    __slots__ = ("_convspec_script",)
    _convspec_script: Script

    def __getattr__(self, name: str) -> Any:
        if name != "_convspec_script" and hasattr(self, "_convspec_script"):
            return self._convspec_script.attribute(name)
        raise AttributeError(name)

    def __setattr__(self, name: str, value: Any) -> None:
        if hasattr(self, "_convspec_script"):
            self._convspec_script.note_override(name)
        super().__setattr__(name, value)


class _Builtins(dict[str, Any]):
    """A file's `__builtins__`, where Python looks for a global that is missing. The `Script` then works it out."""

    script: Script

    def __missing__(self, name: str) -> Any:
        if (value := self.script.read(name)) is not _MISSING:
            return value
        if self.script.failed_star and name not in vars(builtins):
            raise self.script.failed_star
        return vars(builtins)[name]


class Script:
    """Runs the steps of one file for its `LazyModule`."""

    def __init__(self, module: LazyModule, source: Source, tree: ast.Module, execution: Execution) -> None:
        self._source, self._tree, self._execution = source, tree, execution
        self._file = shown(source.path)  # before its code can leave the directory
        self._name, self._globals = module.__name__, vars(module)
        own = {STAR: self._import_star, "__import__": execution.users_import}
        self._builtins = self._globals["__builtins__"] = _Builtins(vars(builtins) | own)
        self._builtins.script = module._convspec_script = self
        self.dataflow = execution.dataflows[self._name] = DataFlow(tree, module.__package__ or "", execution.dataflows)
        self.steps: list[ScriptStep] = []
        self._varying: set[str] = set()
        """Names whose value depends on the line. They are among the globals only while it is the right one."""
        self._shown: set[str] = set()
        """Those of them that are there now."""
        self._reads: list[tuple[str, Any, float]] = []
        self._running: list[ScriptStep] = []
        self._failed: dict[ScriptStep, Halted] = {}
        self.given_back: dict[ScriptStep, str] = {}
        """The steps that were passed over though they bind a name that was read. `skipped` is to check them."""
        self.failed_star: Halted | None = None
        self._is_strict = not execution.forgives_imports
        """Its imports run at once, and may fail."""
        futures = [each for each in tree.body if isinstance(each, ast.ImportFrom) and each.module == "__future__"]
        is_postponed = any(alias.name == "annotations" for each in futures for alias in each.names)
        self._flags = __future__.annotations.compiler_flag * is_postponed

    # Importing it

    def start(self, target: str | None) -> None:
        """`target` is the name that is asked of it, if it is the file that the user named."""
        body = self._tree.body
        imported = statements([each for each in body if not is_main_guard(each)])
        as_main = target not in map(defined_name, imported) and target in map(defined_name, statements(body))
        for step in steps(body, self.dataflow):
            if step.is_main and target is None:
                continue
            step.is_main &= not as_main
            self.steps.append(step)
            for name, write in self.dataflow.written_by(step):
                self._add(name, write)
            if step.is_main:
                continue
            if "exec" in step.calls:
                self._execution.doubt(Halted(self.span(step), "runs text as code"))
            elif isinstance(step.node, Import) and self._is_strict:
                self._import_now(step)
            elif self.dataflow.has_side_effects(step):
                self._run_for_side_effects(step)
            elif step.effects.binds and step.is_pure and self._is_cheap(step):
                self._prepare_decorators(step.node)
                with self._eagerly():
                    self._run(step)
        for name in self._varying - self._shown:  # for code that looks among `globals()`
            writes = self.dataflow.writes[name]
            is_waiting = (isinstance(each.step.node, Import) and not each.step.bound for each in writes)
            if not any(is_waiting) and (writes[-1].star is None or name in vars(writes[-1].star)):
                with self._eagerly():
                    self.read(name)

    def _add(self, name: str, write: GlobalWrite) -> None:
        self._builtins.pop(name, None)
        (writes := self.dataflow.writes.setdefault(name, [])).append(write)
        if len(writes) > 1 or write.star:
            self._varying.add(name)
            self._shown.discard(name)
            if writes[0].step.bound and name in self._globals and len(writes) == 2:
                writes[0].step.bound[name] = self._globals[name]
            if name not in ("__name__", "__path__", "__file__"):
                self._globals.pop(name, None)

    def note_override(self, name: str) -> None:
        """Another file sets it. This file's own statements came before that."""
        if name in self.dataflow.writes:
            self._varying.add(name)
            self._shown.add(name)

    def _is_cheap(self, step: ScriptStep) -> bool:
        """A library waits until it is used, if it is slow to import or would keep the result from being cached.

        One that is there for what importing it does cannot wait.
        """
        if not isinstance(step.node, Import):
            return True
        module, line = self.dataflow.module_of(step.node), self._source.line(step.node.lineno)
        is_free = module in sys.modules and all(map(libraries.is_seen, self.dataflow.imports(step.node).values()))
        return (
            (is_free and libraries.is_seen(module))
            or is_own(module)
            or "noqa" in line
            or "globals()" in self._source.text
        )

    def _prepare_decorators(self, node: ast.AST) -> None:
        """A decorator may enter what it is given in a registry, and TorchScript looks among the globals itself."""
        decorators = node.decorator_list if isinstance(node, Definition) else []
        for name in {word for each in decorators for word in holders(getattr(each, "func", each))}:
            with self._ignoring_halts():
                self.read(name)

    def _import_now(self, step: ScriptStep) -> None:
        try:
            with suppress(Deferred), self._execution.state(is_eager=True):
                self._run(step)
        except Halted as halt:
            self._execution.forget(halt)
            raise halt.__cause__ or halt from None

    def _run_for_side_effects(self, step: ScriptStep) -> None:
        try:
            self._change(step)
        except Halted as halt:
            self._execution.forget(halt)
            if isinstance(halt.__cause__, ImportError):  # a model that needs that module fails by itself
                self.failed_star = halt if STAR in step.calls else self.failed_star
            elif not halt.why:
                self._execution.doubt(halt)

    def _import_star(self, name: str) -> None:
        module = importlib.import_module(name, self._globals["__package__"])
        self.dataflow.stars.append(module.__name__)
        waiting = dataflow.writes if (dataflow := self._execution.dataflows.get(module.__name__)) else ()
        public = [each for each in {*vars(module), *waiting} if not each.startswith("_")]
        for each in getattr(module, "__all__", public):
            self._add(each, GlobalWrite(self._running[-1], star=module, source=f"{module.__name__}.{each}"))

    @contextmanager
    def _eagerly(self) -> Iterator[None]:
        """Meanwhile only pure steps run. Any other is left until it is needed, and so is any error."""
        with self._ignoring_halts(), self._execution.state(is_eager=True):
            yield

    @contextmanager
    def _ignoring_halts(self) -> Iterator[None]:
        try:
            with suppress(Deferred):
                yield
        except Halted as halt:
            self._execution.forget(halt)

    # Reading a global

    def attribute(self, name: str) -> Any:
        if (value := self.read(name)) is not _MISSING:
            return value
        raise AttributeError(f"module {self._name!r} has no attribute {name!r}")

    def read(self, name: str) -> Any:
        """Its value at the statement that is running, or else at the end of the file."""
        now = self._running[-1] if self._running else None
        every = self.dataflow.writes.get(name, [])
        writes = [each for each in every if now is None or each.step.index < now.index]
        imported = [each for each in writes if not each.step.is_main]
        if not (now and now.is_main) and any(each.change is None for each in imported):
            if left := [step for step, *_ in writes if step.is_main and not isinstance(step.node, Import)]:
                self._execution.assume_imported(left[0].node.lineno)
            writes = imported
        value = self._value(name, writes)
        if value is not _MISSING:
            if now:
                self._check_order(name, value, now)
            self._globals[name] = value
            self._reads.append((name, value, now.index if now else math.inf))
            if name in self._varying:
                self._shown.add(name)
            if not (self._execution.is_in_step or self._execution.is_importing or isinstance(value, int | float | str)):
                self._execution.on_new_global((self, name))
        return value

    def _value(self, name: str, writes: Sequence[GlobalWrite]) -> Any:
        bindings = [index for index, each in enumerate(writes) if each.change is None]
        for index in reversed(bindings):
            write = writes[index]
            try:
                value = self._bound(name, write)
            except Halted as halt:
                # As after `model = train(model)`, or on loading the best checkpoint.
                is_submodule = isinstance(write.step.node, ast.Import) and not write.step.node.names[0].asname
                if index == bindings[0] or not (halt.why or isinstance(halt.__cause__, OSError) or is_submodule):
                    raise
                self._execution.forget(halt)
                if _may_give_back(write.step, name):
                    self.given_back[write.step] = name
                elif not is_submodule:
                    self._execution.doubt(halt)
                continue
            if value is _MISSING:
                continue
            for earlier in (each.step for each in writes[:index] if isinstance(each.step.node, ast.Import)):
                with self._ignoring_halts():  # `import a.b` and `import a.c` both bind `a`
                    self._run(earlier)
            for step, change, *_ in writes[index + 1 :]:
                if change is not None and step.bound is None and not isinstance(value, _SCALARS):
                    self._apply(step, value, change.key)
            return value
        return _MISSING

    def _bound(self, name: str, write: GlobalWrite) -> Any:
        if write.star:
            return getattr(write.star, name, _MISSING)
        return self._run(write.step).get(name, _MISSING)

    def _apply(self, step: ScriptStep, value: Any, key: str | None) -> None:
        try:
            self._change(step, may_defer=not is_layer(value))
        except Halted as halt:
            is_of_training = is_layer(value) and key == "optimizer"  # Keras's `compile` would have made that
            if not (halt.why or is_of_training):
                raise
            self._execution.forget(halt)  # `skipped` will tell whether it matters

    def _change(self, step: ScriptStep, *, may_defer: bool = True) -> None:
        """If what it would store cannot be had, the model is held up only if it uses that."""
        node = step.node
        try:
            self._run(step)
        except Halted as halt:
            if not (may_defer and isinstance(node, ast.Assign) and not step.effects.binds and self._is_reached(step)):
                raise
            self._execution.forget(halt)
            self._builtins[_STORED] = unavailable(halt, self._execution)
            store = ast.copy_location(ast.Assign(node.targets, ast.Name(_STORED, ast.Load())), node)
            self._execute(step, ast.fix_missing_locations(store))

    def _check_order(self, name: str, value: Any, now: ScriptStep) -> None:
        """A later statement may have changed the object already, because it was needed sooner."""
        later = takewhile(lambda each: each.change, (x for x in self.dataflow.writes[name] if x.step.index > now.index))
        through_a_part = [(step, change.key) for step, change, *_ in later if change and step.bound is not None]
        itself = [(step, key) for _, step, key in self._execution.changed.get(id(value), ())]
        for step, key in () if isinstance(value, _IMMUTABLE) else (*itself, *through_a_part):
            if step.index > now.index and (key is None or key in words(now.node) or _passes(now.node, name)):
                self._execution.doubt(Halted(self.span(now), f"comes before line {step.node.lineno} changes `{name}`"))

    # Running a step

    def _is_reached(self, step: ScriptStep) -> bool:
        return all(self._run(test)[""] is wanted for test, wanted in step.within)

    def may_be_reached(self, step: ScriptStep) -> bool:
        """False if it is in a branch that is surely not taken."""
        with self._ignoring_halts():
            return self._is_reached(step)
        return True

    def _run(self, step: ScriptStep) -> dict[str, Any]:
        """What it binds, which is nothing if it is in a branch that is not taken."""
        if step.bound is None:
            if not self._is_reached(step):
                return {}
            if self._execution.is_eager and not step.is_pure:
                raise Deferred
            if step.effects.work or step in self._failed:
                raise self._execution.halt(self._failed.get(step) or Halted(self.span(step), step.effects.work or ""))
            with self._in_time(step):
                self._execute(step, step.node)
        return step.bound or {}

    @contextmanager
    def _in_time(self, step: ScriptStep) -> Iterator[None]:
        """A step may turn out to change data that a later one has read already, having been needed sooner."""
        names = () if step.is_pure else words(step.node) - {each.name for each in step.effects.changes}
        before = {name: _contents(self._globals[name]) for name in names if name in self._globals}
        yield
        for name in (name for name, old in before.items() if [*map(id, old)] != [*map(id, _contents(old[0]))]):
            begun = (x for x in self.steps if x.index > step.index and (x.bound is not None or x in self._running))
            if reader := next((each for each in begun if name in words(each.node)), None):
                self._execution.doubt(Halted(self.span(step), f"changes `{name}` for line {reader.node.lineno}"))

    def _execute(self, step: ScriptStep, node: ast.stmt | ast.expr) -> None:
        execution, is_test = self._execution, isinstance(node, ast.expr)
        tree = ast.Expression(node) if isinstance(node, ast.expr) else ast.Module([node], [])
        forgives = step.is_import and not self._is_strict
        try:
            code = compile(tree, self._source.path, "eval" if is_test else "exec", self._flags, dont_inherit=True)
            if not execution.is_eager:  # even if it raises
                step.code = code
            with self._at(step), execution.state(forgives_imports=forgives, now=step.index), execution.around_step():
                before = dict(self._globals) if any(each.name == GLOBALS for each in step.effects.changes) else None
                if isinstance(node, Definition) and "jit" in words(ast.Tuple(node.decorator_list)):
                    for name in words(node) & self.dataflow.writes.keys():  # TorchScript looks among the globals
                        with self._ignoring_halts():
                            self.read(name)
                result = eval(code, self._globals)
                bound = {name: self._globals[name] for name in step.effects.binds & self._globals.keys()}
                step.bound, step.code = bound | ({"": bool(result)} if is_test else {}), code
                for change in step.effects.changes:
                    value = self._globals.get(change.name)
                    execution.changed.setdefault(id(value), []).append((value, step, change.key))
                if before is not None:
                    self._note_new(step, before)
        except (Exception, SystemExit, Forbidden) as error:
            halt = Halted(self.span(step), str(error) if isinstance(error, Forbidden) else "", step.index)
            if not execution.is_eager:
                self._failed[step] = halt
            raise execution.halt(halt) from error

    def _note_new(self, step: ScriptStep, before: dict[str, Any]) -> None:
        assert step.bound is not None
        for name, value in list(self._globals.items()):
            if before.get(name, _MISSING) is not value and name not in self._shown and name not in step.bound:
                step.bound[name] = value
                self._add(name, GlobalWrite(step))

    @contextmanager
    def _at(self, step: ScriptStep) -> Iterator[None]:
        """Meanwhile the globals are as they are at this step."""
        hidden = {name: self._globals.pop(name) for name in self._shown if name in self._globals}
        self._shown = set()
        self._running.append(step)
        sys.setrecursionlimit(sys.getrecursionlimit() + _FRAMES_PER_STEP)  # each `x = layer(x)` asks for the last
        try:
            yield
        finally:
            sys.setrecursionlimit(sys.getrecursionlimit() - _FRAMES_PER_STEP)
            self._running.pop()
            for name in self._shown | (step.effects.binds & self._varying):
                self._globals.pop(name, None)
            self._globals.update(hidden)
            self._shown = {*hidden}

    # For `skipped`

    def reads(self) -> Iterator[tuple[str, Any, float]]:
        """Each value of a global, with the index of the last step that may have read it."""
        yield from self._reads
        for name, (first, *later) in self.dataflow.writes.items():
            if name in (first.step.bound or ()):  # until its next write, reading it leaves no trace
                yield name, (first.step.bound or {})[name], later[0].step.index if later else math.inf

    def functions_at(self, line: int) -> list[Function | ast.Lambda]:
        """By their first line, as a code object has it."""
        return [x for x in self._functions if [*getattr(x, "decorator_list", ()), x][0].lineno == line]

    @cached_property
    def _functions(self) -> list[Function | ast.Lambda]:
        return [each for each in ast.walk(self._tree) if isinstance(each, Function | ast.Lambda)]

    def span(self, step: ScriptStep) -> Span:
        return line_span(self._source, step.node.lineno)._replace(file=self._file)


def is_layer(value: Any) -> bool:
    """Whether it is a module of PyTorch's, or a layer or a model of Keras's."""
    return hasattr(type(value), "forward") or hasattr(type(value), "call")


def _contents(value: Any) -> list[Any]:
    """It, and then all the plain data in it."""
    found, seen = [value], set()
    for each in found:
        if not (id(each) in seen or callable(each) or isinstance(each, ModuleType | logging.Logger)):
            seen.add(id(each))
            found += each.values() if isinstance(each, dict) else each if isinstance(each, list | tuple | set) else ()
            found += getattr(each, "__dict__", {}).values()
    return found


def _may_give_back(step: ScriptStep, name: str) -> bool:
    """Whether it hands the object to a function that trains it, and takes that function's result."""
    return step.effects.work == "trains" and _passes(step.node, name) and isinstance(step.node, ast.Assign)


def _passes(node: ast.AST, name: str) -> bool:
    return any(each.id == name for each in whole_uses(node))
