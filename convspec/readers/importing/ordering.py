"""Puts a file's operators in an order in which they can run."""

from __future__ import annotations

import graphlib
from collections.abc import Callable, Collection, Mapping
from typing import TypeVar

from convspec.readers.importing.faults import invalid

Key = TypeVar("Key")


def in_running_order(reads: Mapping[Key, Collection[Key]], described: Callable[[Key], str]) -> list[Key]:
    """The file's own order, unless something comes before what it reads."""
    position = {key: index for index, key in enumerate(reads)}
    if all(position[other] < position[key] for key, others in reads.items() for other in others):
        return list(reads)
    try:
        return list(graphlib.TopologicalSorter(reads).static_order())
    except graphlib.CycleError as error:
        raise invalid(f"{described(error.args[1][0])} depends on its own output") from None
