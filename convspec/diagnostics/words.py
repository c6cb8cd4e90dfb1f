"""Small pieces of English for messages."""

from __future__ import annotations

from collections.abc import Iterable, Mapping


def listed(items: Iterable[object], last: str = "and") -> str:
    """`a`, `a and b`, `a, b and c`."""
    *rest, final = [str(item) for item in items] or [""]
    return f"{', '.join(rest)} {last} {final}" if rest else final


def quoted(items: Iterable[object], last: str = "and") -> str:
    return listed((f"`{item}`" for item in items), last)


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def assignments(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def headline(layer: str | None, message: str, example: Mapping[str, int] | None = None) -> str:
    """A finding's message, after the layer that it is about and before the sizes at which it holds."""
    return (f"layer `{layer}`: " if layer else "") + message + (f" when {assignments(example)}" if example else "")


def shortened(text: str, width: int = 60) -> str:
    return text if len(text) <= width else text[: width - 3] + "..."


def closest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    """The choice that `word` may be a slip for. A higher `cutoff`, up to 1, asks for a closer one."""
    import difflib

    by_lower = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word[:100].lower(), by_lower, n=1, cutoff=cutoff)
    return by_lower[close[0]] if close else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """The end of a message that names the closest choice, or nothing if none is close."""
    meant = closest(word, choices)
    return "" if meant is None else f"; did you mean `{meant}`?"
