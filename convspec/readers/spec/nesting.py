"""No block may use itself, and blocks nest only so deep."""

from __future__ import annotations

from collections.abc import Iterator

from convspec import limits
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import shortened
from convspec.readers.spec.model import Parsed


def problems(parsed: Parsed) -> Iterator[Diagnostic]:
    """The first fault, if any."""
    heights: dict[str, int] = {}

    def visit(block: str, around: list[str]) -> Diagnostic | None:
        heights[block] = 1
        for entry in (entry for entry in parsed.entries[block] if entry.kind is None):
            span = parsed.span((*entry.where, "type"))
            if entry.type in around:
                route = " -> ".join([*around[around.index(entry.type) :], entry.type])
                message = f"the block `{shortened(entry.type)}` uses itself ({shortened(route)}), so it never ends"
                return Diagnostic("limit-exceeded", message, span)
            if len(around) + heights.get(entry.type, 1) > limits.BLOCK_DEPTH:
                message = f"blocks are nested deeper than the limit of {limits.BLOCK_DEPTH}"
                return Diagnostic("limit-exceeded", message, span)
            if entry.type not in heights and (found := visit(entry.type, [*around, entry.type])):
                return found
            heights[block] = max(heights[block], heights[entry.type] + 1)
        return None

    for block in parsed.blocks:
        if block not in heights and (found := visit(block, [block])):
            yield found
            return
