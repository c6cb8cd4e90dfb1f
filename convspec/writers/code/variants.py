"""Uses of a block that differ only in their layers' settings share one definition, with parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from convspec.writers.code.names import Names, identifier
from convspec.writers.code.scopes import Body, Line, Scope
from convspec.writers.code.step import CodeStep
from convspec.writers.code.syntax import Code, Constant, Keyword, leaves, rewritten

S = TypeVar("S", bound=CodeStep)
_MOST_BY_POSITION = 2


class BlockCode(NamedTuple):
    """The code for one use of a block, before it is merged with others."""

    body: Body
    declarations: tuple[Line, ...] = ()
    attributes: Container[str] | None = None
    """For a class, the attributes that are taken. Its body can see a parameter only through a new one."""

    def settings(self) -> list[Constant]:
        lines = (*self.declarations, *self.body.lines)
        return [leaf for line in lines for leaf in leaves(line.code) if isinstance(leaf, Constant)]

    def with_settings(self, change: Callable[[Constant], Code]) -> BlockCode:
        def changed(lines: Sequence[Line]) -> tuple[Line, ...]:
            return tuple(
                Line(before, rewritten(code, lambda leaf: change(leaf) if isinstance(leaf, Constant) else leaf))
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
    arguments: dict[Scope[S], list[Code]]


def variants(root: Scope[S], draft: Callable[[Scope[S]], BlockCode]) -> Iterator[SharedDefinition[S]]:
    """Innermost first. A scope is drafted only after the variants of those inside it have been handed out."""
    levels = defaultdict(list)
    for scope in root.scopes():
        levels[scope.height].append(scope)
    for height in range(1, root.height):
        alike: dict[Hashable, dict[Scope[S], BlockCode]] = defaultdict(dict)
        for scope in levels[height]:
            drafted = draft(scope)
            alike[scope.type, drafted.outline()][scope] = drafted
        yield from map(_merged, alike.values())


def _merged(drafts: dict[Scope[S], BlockCode]) -> SharedDefinition[S]:
    scope, first = next(iter(drafts.items()))
    columns = [tuple(s.text for s in column) for column in zip(*(d.settings() for d in drafts.values()), strict=True)]
    names = Names(first.body.names, first.attributes or ())
    in_constructor = len(first._replace(body=first.body._replace(lines=())).settings())
    stored: dict[str, Line] = {}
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
            stored[name] = Line(f"self.{name} = ", name)
            name = f"self.{name}"
        replacements.append(name)

    def argument(position: int, name: str, text: str) -> Code:
        return Constant(name, text) if position < _MOST_BY_POSITION else Keyword(f"{name}=", Constant(name, text))

    arguments = {
        use: [argument(position, name, column[row]) for position, (name, column) in enumerate(parameters.values())]
        for row, use in enumerate(drafts)
    }
    pending = iter(replacements)
    merged = first.with_settings(lambda _: next(pending))
    merged = merged._replace(declarations=(*stored.values(), *merged.declarations))
    return SharedDefinition(scope.type, merged, [name for name, _ in parameters.values()], arguments)
