"""Just enough of Python's syntax to build calls, and to lay them out as `ruff format` would."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

WIDTH = 88
INDENT = "    "


class Setting(NamedTuple):
    """A literal argument that becomes a parameter if the uses of a block differ in it."""

    name: str
    text: str
    default: str | None = None
    """The value at which a keyword argument is left out."""


class Keyword(NamedTuple):
    key: str
    """With its `=` or `: `."""
    value: Code


class CallCode(NamedTuple):
    """A call. With no callee it is a tuple, list or dict."""

    callee: Code
    arguments: tuple[Code, ...]
    brackets: str = "()"


Code: TypeAlias = str | Setting | Keyword | CallCode


def literal(value: object) -> str:
    if isinstance(value, str):
        escaped = value.encode("unicode_escape").decode().replace('"', r"\x22").replace("$", r"\x24")
        return f'"{escaped}"'
    if isinstance(value, tuple | list):
        return flat(tupled(map(literal, value)))
    if isinstance(value, float):
        return repr(value).replace("e+", "e") if math.isfinite(value) else f'float("{value}")'
    if value is None or isinstance(value, int):
        return repr(value)
    raise TypeError(f"cannot write {value!r} as a literal")


def call(callee: Code, /, *arguments: object, **keywords: object) -> CallCode:
    """Text is taken as code, so quote words with `literal`. Keywords that are None are left out."""
    named = (Keyword(f"{key}=", as_code(value)) for key, value in keywords.items() if value is not None)
    return CallCode(callee, (*map(as_code, arguments), *named))


def tupled(items: Iterable[object]) -> CallCode:
    return call("", *items)


def bracketed(items: Iterable[object]) -> CallCode:
    return tupled(items)._replace(brackets="[]")


def as_code(value: object) -> Code:
    if isinstance(value, Code):
        return value
    return tupled(value) if isinstance(value, tuple | list) else literal(value)


def block_argument(name: str, value: object) -> Code:
    """`value` as a `Setting`, unless it reads tensors or is too long to keep on one line."""
    code = as_code(value)
    return code if placeholders(code) or len(flat(code)) > WIDTH // 2 else Setting(name, flat(code))


def one_or_each(values: Sequence[object]) -> object:
    """One value if every axis has the same."""
    return values[0] if len(set(values)) == 1 else tuple(values)


def subscript(base: str, picks: Iterable[str]) -> str:
    return f"{base}[{', '.join(picks)}]"


def slice_text(start: object = None, stop: object = None, step: object = 1) -> str:
    parts = ["" if part is None else str(part) for part in (start, stop, *([] if step == 1 else [step]))]
    if all(re.fullmatch(r"-?\d*", part) for part in parts):
        return ":".join(parts)
    return ":".join(f" {part} " if part else "" for part in parts).strip()


def leaves(code: Code) -> Iterator[str | Setting]:
    if isinstance(code, CallCode):
        for part in (code.callee, *code.arguments):
            yield from leaves(part)
    elif isinstance(code, Keyword):
        yield from leaves(code.value)
    else:
        yield code


def rewritten(code: Code, change: Callable[[str | Setting], Code]) -> Code:
    if isinstance(code, CallCode):
        return CallCode(
            rewritten(code.callee, change), tuple(rewritten(a, change) for a in code.arguments), code.brackets
        )
    return Keyword(code.key, rewritten(code.value, change)) if isinstance(code, Keyword) else change(code)


# Tensors and layers are placeholders, such as `$t3`, until it is known where they live.
_PLACEHOLDER = re.compile(r"\$[a-z]\d+")


def placeholders(code: Code) -> list[str]:
    return [found for leaf in leaves(code) if isinstance(leaf, str) for found in _PLACEHOLDER.findall(leaf)]


def filled(code: Code, names: Mapping[str, str]) -> Code:
    def fill(leaf: str | Setting) -> Code:
        return _PLACEHOLDER.sub(lambda found: names.get(found[0], found[0]), leaf) if isinstance(leaf, str) else leaf

    return rewritten(code, fill)


def flat(code: Code) -> str:
    if isinstance(code, CallCode):
        arguments = _shown(code)
        comma = "," if len(arguments) == 1 and not code.callee and code.brackets == "()" else ""
        return f"{flat(code.callee)}{code.brackets[0]}{', '.join(map(flat, arguments))}{comma}{code.brackets[1]}"
    if isinstance(code, Keyword):
        return code.key + flat(code.value)
    return code if isinstance(code, str) else code.text


def _shown(code: CallCode) -> list[Code]:
    return [argument for argument in code.arguments if not _is_default(argument)]


def _is_default(argument: Code) -> bool:
    value = argument.value if isinstance(argument, Keyword) else None
    return isinstance(value, Setting) and value.text == value.default


def laid_out(code: Code, depth: int, before: str = "", after: str = "") -> list[str]:
    """One statement as lines. One that has no brackets to break at is left long, and marked so."""
    lines = _broken(code, INDENT * depth, before, after)
    if all(map(_fits, lines)) and (len(lines) == 1 or all(map(str.isascii, lines))):
        return lines
    return [f"{INDENT * depth}{before}{flat(code)}{after}  # fmt: skip"]


def _fits(line: str) -> bool:
    return len(line.encode()) <= WIDTH  # no character is wider than its bytes


def _broken(code: Code, indent: str, before: str, after: str) -> list[str]:
    line = f"{indent}{before}{flat(code)}{after}"
    if _fits(line) or isinstance(code, str | Setting):
        return [line]
    if isinstance(code, Keyword):
        return _broken(code.value, indent, before + code.key, after)
    if isinstance(code.callee, CallCode):
        return _built_and_called(code.callee, code, indent, before, after)
    callee, arguments, inner = flat(code.callee), _shown(code), indent + INDENT
    opening = f"{indent}{before}{callee}{code.brackets[0]}"
    if not arguments or ("[" in callee and not _fits(opening)):
        return [line]
    together = inner + ", ".join(map(flat, arguments))
    if callee and _fits(together):
        body = [together]
    elif callee and len(arguments) == 1:
        body = _broken(arguments[0], inner, "", "")
    else:
        body = _one_each(arguments, inner)
    return [opening, *body, f"{indent}{code.brackets[1]}{after}"]


def _built_and_called(built: CallCode, code: CallCode, indent: str, before: str, after: str) -> list[str]:
    """A layer that is built and then called breaks where it is built, if the call then fits on the last line."""
    rest, inner = flat(code._replace(callee="_"))[1:] + after, indent + INDENT
    opening = f"{indent}{before}{flat(built)}("
    if not _fits(opening):
        return _broken(built, indent, before, rest)
    if not _fits(f"{indent}){rest}"):
        return [opening, *_one_each(_shown(code), inner), f"{indent}){after}"]
    return [f"{indent}{before}{flat(built.callee)}(", *_one_each(_shown(built), inner), f"{indent}){rest}"]


def _one_each(arguments: list[Code], indent: str) -> list[str]:
    return [line for argument in arguments for line in _broken(argument, indent, "", ",")]
