"""Groups steps into classes or functions by their dotted paths, names the tensors, and merges groups that are alike."""

from __future__ import annotations

import re
import textwrap
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from convspec import limits
from convspec.graph import Block
from convspec.readers.spec.model import as_list
from convspec.readers.spec.network import Spec
from convspec.writers.code.names import Namespace, identifier
from convspec.writers.code.program import Program
from convspec.writers.code.step import CodeStep, Statement
from convspec.writers.code.syntax import (
    INDENT,
    WIDTH,
    Code,
    Keyword,
    Setting,
    filled,
    laid_out,
    leaves,
    placeholders,
    rewritten,
    tupled,
)

Path: TypeAlias = tuple[str, ...]
S = TypeVar("S", bound=CodeStep)
_MOST_BY_POSITION = 2


def path_of(step: CodeStep) -> Path:
    return tuple(step.node.path.split(".", 2 * limits.BLOCK_DEPTH))


class CodeScope(Generic[S]):
    """A run of steps whose paths start alike. The network is the scope with no path."""

    def __init__(self, path: Path, type: str, members: list[tuple[Path, S | CodeScope[S]]]) -> None:
        self.path = path
        self.type = type
        self.members = members
        """Each under the rest of its path, which is longer than one name in a repeat."""
        self.inputs: dict[str, str] = {}
        """The tensors that come from outside, and what they would like to be called."""
        self.outputs: list[str] = []
        self.height: int = 1 + max((inner.height for inner in self.inner()), default=0)

    def inner(self) -> list[CodeScope[S]]:
        return [member for _, member in self.members if isinstance(member, CodeScope)]

    def scopes(self) -> Iterator[CodeScope[S]]:
        for inner in self.inner():
            yield from inner.scopes()
        yield self

    def statements(self) -> Iterator[Statement]:
        for _, member in self.members:
            yield from member.statements() if isinstance(member, CodeScope) else member.statements


def scoped(program: Program[S], steps: Sequence[S]) -> CodeScope[S]:
    """The steps as a tree of scopes, each with the tensors that go into it and come out."""
    blocks = {block.path: block for block in program.graph.blocks()}
    paths = {step: path_of(step) for step in steps}
    runs = _runs(paths.values())

    def members(run: Iterable[S], depth: int) -> Iterator[tuple[Path, S | CodeScope[S]]]:
        for (name, is_layer), group in groupby(run, lambda step: (paths[step][depth], len(paths[step]) == depth + 1)):
            if is_layer:
                yield from (((name,), step) for step in group)
                continue
            inside = list(group)
            path, found = paths[inside[0]][: depth + 1], list(members(inside, depth + 1))
            # Numbered layers, and those that others come between, are called one by one from outside.
            if runs[path] > 1 or all(key[0].isdigit() for key, _ in found):
                yield from (((name, *key), member) for key, member in found)
            else:
                block = blocks.get(".".join(path))
                kind = block.type if block else next((part for part in path[::-1] if not part.isdigit()), "block")
                yield (name,), CodeScope(path, kind, found)

    root = CodeScope((), program.network.name or "", list(members(steps, 0)))
    root.outputs = [value.code for value in program.outputs.values()]
    root.inputs = {value.code: name for name, value in program.inputs.items()}
    reads = _reads(root.statements()) + Counter(root.outputs)
    for scope in root.scopes():
        if scope is not root:
            _connect(scope, reads, _declared_inputs(program, blocks.get(".".join(scope.path))))
    return root


def _runs(paths: Iterable[Path]) -> Counter[Path]:
    """How many separate stretches of `paths` start with each prefix. A layer with that very path counts as one."""
    runs: Counter[Path] = Counter()
    previous: Path = ()
    for path in paths:
        runs.update(path[:n] for n in range(1, len(path) + 1) if n == len(path) or path[:n] != previous[:-1][:n])
        previous = path
    return runs


def tensors_in(code: Code) -> list[str]:
    return [name for name in placeholders(code) if name.startswith("$t")]


def _reads(statements: Iterable[Statement]) -> Counter[str]:
    return Counter(name for statement in statements for name in tensors_in(statement.code))


def _declared_inputs(program: Program[Any], block: Block | None) -> dict[str, str]:
    network = program.network
    if block is None or not isinstance(network, Spec):
        return {}
    names = as_list(network.parsed.blocks.get(block.type, {}).get("inputs", "x"))
    return {program.values[tensor].code: name for tensor, name in zip(block.inputs, names, strict=False)}


def _connect(scope: CodeScope[S], reads: Counter[str], declared: dict[str, str]) -> None:
    statements = list(scope.statements())
    made = dict.fromkeys(name for statement in statements for name in statement.targets)
    own = _reads(statements)
    scope.inputs = {
        name: declared.get(name, "source" if declared else "x")
        for name in (*declared, *own)
        if name in own and name not in made
    }
    scope.outputs = [name for name in made if reads[name] > own[name]] or list(made)[-1:]


class CodeLine(NamedTuple):
    before: str
    code: Code


class FunctionBody(NamedTuple):
    """A function's statements, with every tensor named."""

    parameters: tuple[str, ...]
    lines: tuple[CodeLine, ...]
    results: tuple[str, ...]
    names: Namespace

    def returning(self) -> FunctionBody:
        """With a `return` at the end."""
        *lines, last = self.lines or [CodeLine("", "")]
        if len(self.results) == 1 and last.before == f"{self.results[0]} = ":
            return self._replace(lines=(*lines, CodeLine("return ", last.code)))
        bare = ", ".join(self.results)
        fits = len(f"{INDENT * 2}return {bare}") <= WIDTH
        result = bare if fits or len(self.results) == 1 else tupled(self.results)
        return self._replace(lines=(*self.lines, CodeLine("return ", result)))


def named(
    scope: CodeScope[S],
    statements: Sequence[tuple[Path, Statement]],
    *reserved: Container[str],
    keep_inputs: bool = False,
) -> FunctionBody:
    """A scope's statements with their tensors named: after the layer, or `x` if only the next statement reads it."""
    names = Namespace(*reserved)
    last_read = {name: index for index, (_, each) in enumerate(statements) for name in tensors_in(each.code)}
    last_read |= dict.fromkeys([*scope.outputs, *(scope.inputs if keep_inputs else ())], len(statements))
    wanted = scope.inputs if len(scope.inputs) > 1 else dict.fromkeys(scope.inputs, "inputs" if keep_inputs else "x")
    variables = {tensor: names.take(identifier(name)) for tensor, name in wanted.items()}
    parameters = tuple(variables.values())
    needed_later = any(name == "x" and last_read.get(tensor, 0) > 0 for tensor, name in variables.items())
    running = "x" if "x" in parameters and not needed_later else names.take("y" if needed_later else "x")
    lines = []
    for index, (key, (targets, code, name)) in enumerate(statements):
        for piece, tensor in enumerate(targets):
            if tensor not in last_read:
                variables[tensor] = "_"
            elif len(targets) == 1 and last_read[tensor] == index + 1:
                variables[tensor] = running
            else:
                suffix = f"_{piece}" if len(targets) > 1 else ""
                variables[tensor] = names.take(identifier(name or "_".join(key)) + suffix)
        lines.append(CodeLine(", ".join(variables[tensor] for tensor in targets) + " = ", filled(code, variables)))
    return FunctionBody(parameters, tuple(lines), tuple(variables[tensor] for tensor in scope.outputs), names)


def rendered(lines: Iterable[CodeLine], depth: int) -> list[str]:
    return [text for line in lines for text in laid_out(line.code, depth, line.before)]


def docstring(sentences: Sequence[str], depth: int) -> list[str]:
    """A docstring's lines. The sentences may hold users' names, so nothing that could end a string gets through."""
    indent, (first, *rest) = INDENT * depth, [re.sub(r"[^\w ()\[\]*/%+,.-]", "?", text) for text in sentences]
    line = f'{indent}"""{" ".join([first, *rest])}"""'
    if len(line.encode()) <= WIDTH:
        return [line]
    lines = textwrap.wrap(" ".join(rest), WIDTH, initial_indent=indent, subsequent_indent=indent)
    return [f'{indent}"""{first}', "", *lines, f'{indent}"""']


# Uses of a block that differ only in their layers' settings share one definition, with parameters.


class BlockCode(NamedTuple):
    """The code for one use of a block, before it is merged with others."""

    body: FunctionBody
    declarations: tuple[CodeLine, ...] = ()
    attributes: Container[str] | None = None
    """For a class, the attributes that are taken. Its body can see a parameter only through a new one."""

    def settings(self) -> list[Setting]:
        lines = (*self.declarations, *self.body.lines)
        return [leaf for line in lines for leaf in leaves(line.code) if isinstance(leaf, Setting)]

    def with_settings(self, change: Callable[[Setting], Code]) -> BlockCode:
        def changed(lines: Sequence[CodeLine]) -> tuple[CodeLine, ...]:
            return tuple(
                CodeLine(before, rewritten(code, lambda leaf: change(leaf) if isinstance(leaf, Setting) else leaf))
                for before, code in lines
            )

        declarations = changed(self.declarations)
        return self._replace(declarations=declarations, body=self.body._replace(lines=changed(self.body.lines)))

    def outline(self) -> Hashable:
        """The code without its literal arguments. Uses with equal outlines can share a definition."""
        blank = self.with_settings(lambda setting: setting._replace(text=""))
        return blank.declarations, blank.body.parameters, blank.body.lines


class SharedDefinition(NamedTuple, Generic[S]):
    """One class or function for several uses of a block, with the arguments that each use passes."""

    type: str
    draft: BlockCode
    parameters: list[str]
    arguments: dict[CodeScope[S], list[Code]]


def shared_definitions(root: CodeScope[S], draft: Callable[[CodeScope[S]], BlockCode]) -> Iterator[SharedDefinition[S]]:
    """Innermost first. A scope is drafted only after the definitions of those inside it have been handed out."""
    levels = defaultdict(list)
    for scope in root.scopes():
        levels[scope.height].append(scope)
    for height in range(1, root.height):
        alike: dict[Hashable, dict[CodeScope[S], BlockCode]] = defaultdict(dict)
        for scope in levels[height]:
            drafted = draft(scope)
            alike[scope.type, drafted.outline()][scope] = drafted
        yield from map(_merged, alike.values())


def _merged(drafts: dict[CodeScope[S], BlockCode]) -> SharedDefinition[S]:
    """One definition for uses with equal outlines. Each setting in which they differ becomes a parameter."""
    scope, first = next(iter(drafts.items()))
    columns = [tuple(s.text for s in column) for column in zip(*(d.settings() for d in drafts.values()), strict=True)]
    names = Namespace(first.body.names, first.attributes or ())
    in_constructor = len(first._replace(body=first.body._replace(lines=())).settings())
    stored: dict[str, CodeLine] = {}
    parameters: dict[Hashable, tuple[str, tuple[str, ...]]] = {}
    replacements: list[Code] = []
    for index, (setting, column) in enumerate(zip(first.settings(), columns, strict=True)):
        if len(set(column)) == 1:
            replacements.append(setting if setting.text == setting.default else setting.text)
            continue
        if column not in parameters:
            parameters[column] = names.take(identifier(setting.name.rstrip("_0123456789"))), column
        name = parameters[column][0]
        if first.attributes is not None and index >= in_constructor:
            stored[name] = CodeLine(f"self.{name} = ", name)
            name = f"self.{name}"
        replacements.append(name)

    def argument(position: int, name: str, text: str) -> Code:
        return Setting(name, text) if position < _MOST_BY_POSITION else Keyword(f"{name}=", Setting(name, text))

    arguments = {
        use: [argument(position, name, column[row]) for position, (name, column) in enumerate(parameters.values())]
        for row, use in enumerate(drafts)
    }
    pending = iter(replacements)
    merged = first.with_settings(lambda _: next(pending))
    merged = merged._replace(declarations=(*stored.values(), *merged.declarations))
    return SharedDefinition(scope.type, merged, [name for name, _ in parameters.values()], arguments)
