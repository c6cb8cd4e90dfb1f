"""The rows of a model file as plain data: reading them, which of them reads which, and their numbers in comments."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from convspec import limits
from convspec.diagnostics import Diagnostic, NetworkError, Span, fault
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import counted, shortened
from convspec.readers.yaml.document import Items, Node, Table
from convspec.readers.yolo.values import is_integer, is_list, is_number, value_of, written

IMAGE = -1
"""The place of the image, which comes before row 0."""

_NUMBER_COMMENT = re.compile(r"[\s,\]]*#\s*(\d{1,4})(?=\s*$|\s*[-(]\s*(?:P\d|stage)|,\s|\s+<)")
_FARTHEST_COMMENT = 16  # a number that is further from its row's is something else
_ROW = "a row is `[from, repeats, module, args]`, as in `[-1, 1, Conv, [64, 3, 2]]`"


class Row(NamedTuple):
    """`[from, repeats, module, args]`, and where it is written."""

    number: int
    source: int | list[int]
    """`from`, as written."""
    repeats: float
    module: str
    args: list[Any]
    span: Span
    spans: Mapping[str, Span]
    """Of `from`, `repeats`, `module` and `args`, and of their items: `from#0`, `args#0` and so on."""
    is_redefined: bool = False
    """Whether it is written for another module than the stock one of its name."""
    continues: bool = False
    """Whether it stands for a further number that the row above it takes."""
    reads_image: bool = False
    """Whether its `from` stands for a second image."""

    @property
    def indices(self) -> list[int]:
        return self.source if isinstance(self.source, list) else [self.source]

    @property
    def items(self) -> list[Any]:
        return [self.source, self.repeats, self.module, self.args]

    @property
    def main_input(self) -> int:
        """The place in `from` that is least likely to be wrong: that of -1, or else the first."""
        return self.indices.index(-1) if -1 in self.indices else 0

    @property
    def reads(self) -> list[int | None]:
        """The rows in `from` by their numbers, with None for one that cannot be read."""
        return [self.target(index) for index in self.indices]

    def target(self, index: int) -> int | None:
        """The row that an index names, or None if it cannot be read. For row 0, -1 gives `IMAGE`."""
        if self.reads_image:
            return IMAGE
        target = index + self.number if index < 0 else index
        return target if 0 <= target < self.number or index == -1 else None

    def reading(self, indices: list[int]) -> Row:
        """A copy with another `from`."""
        return self._replace(source=indices if isinstance(self.source, list) else indices[0])

    def repointed(self, position: int, number: int) -> Row:
        """With one index changed to read row `number`.

        An index that counts back stays one that does. The row above is -1 wherever that is the custom.
        """
        indices = list(self.indices)
        is_usual = not isinstance(self.source, list) or (position == 0 and self.module == "Concat")
        counts_back = indices[position] < 0 or (number == self.number - 1 and is_usual)
        indices[position] = number - self.number if counts_back else number
        return self.reading(indices)

    def __str__(self) -> str:
        return f"row {self.number} ({shortened(self.module)})"


Rows = tuple[Row, ...]


def _is_source(value: object) -> bool:
    return is_integer(value) or (is_list(value) and bool(value) and all(map(is_integer, value)))


_ITEMS: dict[str, tuple[str, Callable[[Any], bool]]] = {
    "from": ("a row number or a list of them", _is_source),
    "repeats": ("a number", is_number),
    "module": ("a name", lambda value: isinstance(value, str)),
    "args": ("a list", is_list),
}


def read_rows(root: Table) -> tuple[Row, ...]:
    nodes: list[Node] = []
    for key in ("backbone", "head"):
        part = root.values[key]
        if not isinstance(part, Items):
            raise fault("schema", f"`{key}` must be a list of rows", root.keys[key].span, "an empty list is `[]`")
        nodes += part.items
    if problems := [problem for number, node in enumerate(nodes) for problem in _problems(number, node)]:
        raise NetworkError(*problems[: limits.ERRORS])
    return tuple(_row(number, node) for number, node in enumerate(nodes) if isinstance(node, Items))


def _problems(number: int, node: Node) -> Iterator[Diagnostic]:
    def problem(text: str, at: Node) -> Diagnostic:
        return Diagnostic("schema", f"row {number}{text}", at.span, layer=str(number), help=(_ROW,))

    if not isinstance(node, Items):
        yield problem(" is not a list", node)
    elif len(node.items) != 4:
        yield problem(f" has {counted(len(node.items), 'item')}, not 4", node)
    else:
        for item, (name, (wanted, accepts)) in zip(node.items, _ITEMS.items(), strict=True):
            if not accepts(value := value_of(item)):
                yield problem(f": `{name}` must be {wanted}, not `{written(value)}`", item)


def _row(number: int, node: Items) -> Row:
    spans = {}
    for name, item in zip(_ITEMS, node.items, strict=True):
        parts = item.items if isinstance(item, Items) else [item]
        spans[name] = item.span
        spans |= {f"{name}#{position}": part.span for position, part in enumerate(parts)}
    source, repeats, module, args = map(value_of, node.items)
    return Row(number, source, repeats, module, args, node.span, spans)


# Which row reads which


def unused_rows(rows: Sequence[Row]) -> set[int]:
    """The rows that the last one does not depend on."""
    live = {len(rows) - 1}
    for row in reversed(rows):
        if row.number in live or row.module == "ImagePoolingAttn":  # it hands the text on, outside the rows
            live.update([row.number, *(number for number in row.reads if number is not None)])
    return set(range(len(rows))) - live


def upstream(rows: Sequence[Row], number: int) -> set[int]:
    """A row and all that it depends on."""
    return set(range(number + 1)) - unused_rows(rows[: number + 1]) if number >= 0 else set()


def replaced(rows: Rows, row: Row) -> Rows:
    return (*rows[: row.number], row, *rows[row.number + 1 :])


def inserted(rows: Rows, new: Sequence[Row]) -> Rows:
    """`rows` with those in `new`, which have their numbers already. Every index, even a wrong one, follows its row."""
    start = new[0].number

    def moved(number: int) -> int:
        return number + len(new) if number >= start else number

    def renumbered(row: Row) -> Row:
        number = moved(row.number)
        indices = [moved(index) if index >= 0 else moved(row.number + index) - number for index in row.indices]
        return row._replace(number=number).reading(indices)

    return (*rows[:start], *new, *map(renumbered, rows[start:]))


# Row numbers in comments


class NumberComment(NamedTuple):
    row: int
    says: int
    span: Span


def number_comments(rows: Sequence[Row], source: Source) -> list[NumberComment]:
    """Comments such as `# 9` and `# 3-P3/8`, unless the file's numbers are plainly something else, such as sizes."""
    found = []
    numbers = Counter(row.span for row in rows)  # a row that takes several may be marked with any of them
    for row in rows:
        line = row.span.end_line
        if numbers[row.span] == 1 and (match := _NUMBER_COMMENT.match(source.line(line), row.span.end_column - 1)):
            span = Span(line, match.start(1) + 1, line, match.end(1) + 1)
            found.append(NumberComment(row.number, int(match[1]), span))
    rising = sum(a.says < b.says for a, b in pairwise(found))
    return (
        [one for one in found if abs(one.row - one.says) <= _FARTHEST_COMMENT] if 2 * rising >= len(found) - 1 else []
    )
