"""Finds the `# convspec:` comments that declare models. `declarations` reads what they say."""

from __future__ import annotations

import ast
import re
from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from convspec.diagnostics import Span
from convspec.diagnostics.source import Source
from convspec.diagnostics.words import closest
from convspec.readers.python.source import comments, defined_name, statements

KEYS = ("name", "args", "input", "inputs", "dtype", "forward", "training", "sizes", "expect")

# Nothing, a brace or a key follows, or the word stands alone. A suppression, `# convspec: 1` and prose are no
# declarations. One with `key=value` is, so that it gets a finding rather than being passed over.
_FOLLOWS = rf"$|[{{#]|\w+[^\S\n]*:|(?:{'|'.join(KEYS)}) ?="
_OPENING = rf"(?<!#)#++[^\S\n]*convspec[^\S\n]*(?:$|:[^\S\n]*(?={_FOLLOWS}))"
_OPENS = re.compile(_OPENING, re.IGNORECASE)
_ANY_OPENING = re.compile(_OPENING, re.IGNORECASE | re.MULTILINE)
_KEY = re.compile(r"\s*(\w+)\s*:")


class Comment(NamedTuple):
    """The lines of one declaration, not yet read."""

    yaml: str
    """The declaration, with each character at the line and column that it has in the file."""
    span: Span
    """Of its first line."""
    owner: str | None
    """The top-level class, function or variable that it stands above."""
    owner_line: int


def may_declare(path: Path) -> bool:
    """Whether a file may declare a model, by a quick search of its bytes. One that cannot be read may."""
    try:
        if not path.is_file():
            return True
        data = path.read_bytes().replace(b"\0", b"")  # as in UTF-16, which gets a finding
    except OSError:
        return True
    return b"convspec" in data.lower() and bool(_ANY_OPENING.search(data.decode(errors="replace").replace("\r", "\n")))


def declared_in(source: Source, tree: ast.Module) -> list[Comment]:
    if "convspec" not in source.text.lower():
        return []
    lines, spans = source.lines, list(comments(source))
    alone = {span.line for span in spans if not lines[span.line - 1][: span.column - 1].strip()}
    every = list(statements(tree.body))
    starts = [statement.lineno for statement in every]
    found = []
    for span in spans:
        if not (opening := _OPENS.match(lines[span.line - 1], span.column - 1)):
            continue
        block = [" " * opening.end() + opening.string[opening.end() :]]
        for number in range(span.line + 1, len(lines) + 1):
            text = re.sub(r"^\s*#+\s*", lambda match: " " * len(match[0]), lines[number - 1])
            if number not in alone or _OPENS.match(lines[number - 1].lstrip()) or _ends(block, text, span):
                break
            block.append(text)
        if ":" not in opening[0] + "".join(block):
            continue
        after = bisect_right(starts, span.line)
        is_inside = after > 0 and (before := every[after - 1]).end_lineno > span.line and defined_name(before)  # type: ignore[operator]
        owner = every[after] if after < len(every) and span.line in alone and not is_inside else None
        yaml = "\n" * (span.line - 1) + "\n".join(block)
        found.append(Comment(yaml, span, defined_name(owner) if owner else None, owner.lineno if owner else span.line))
    return found


def _ends(block: list[str], text: str, opening: Span) -> bool:
    """Whether a comment after a declaration is about something else. One that may be a part of it is."""
    is_indented = len(text) - len(text.lstrip()) > opening.column + 1
    if is_indented or not text.strip() or text.lstrip().startswith(("}", "]", "- ")):
        return False
    return not ((key := _KEY.match(text)) and closest(key[1], KEYS))
