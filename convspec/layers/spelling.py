"""Option values and claims as a spec spells them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

_PER_AXIS = ("kernel", "stride", "dilation", "output_padding", "padding", "cropping", "scale", "size", "to_multiple_of")


def shortest(key: str, value: Any) -> Any:
    """A layer's form of an option as the least that means the same: `3` for `(3, 3)`."""
    if not isinstance(value, tuple | list):
        return value if value is None or isinstance(value, int | float | str) else str(value)
    items = [shortest("pair", item) if isinstance(item, tuple | list) else shortest("", item) for item in value]
    alike = all(item == items[0] and not isinstance(item, list) and item is not None for item in items)
    return items[0] if alike and key in (*_PER_AXIS, "pair") else items


def option_text(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {option_text(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(option_text, value))}]"
    return "_" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def claim_data(ranges: Sequence[tuple[int, int | None, int]]) -> Any:
    """The value of a name under `sizes`, given each range's `min`, `max` and `step`."""
    found = [_range_data(*each) for each in ranges]
    return found[0] if len(found) == 1 else found


def claim_text(ranges: Sequence[tuple[int, int | None, int]]) -> str:
    return option_text(claim_data(ranges))


def _range_data(low: int, high: int | None, step: int) -> int | dict[str, int]:
    if low == high:
        return low
    fields = {"min": None if low == step > 1 else low, "max": high}
    if step != 1:
        fields["multiple_of" if low % step == 0 else "step"] = step
    return {key: value for key, value in fields.items() if value is not None}
