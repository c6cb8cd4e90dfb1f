"""Lint rules: what runs, but is probably not what was meant.

A rule is a module in `checks/`, named after it, with a function `check` and its page of the manual for a docstring.
Nothing lists them.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from convspec.analysis.space import SizeSpace
    from convspec.diagnostics import Diagnostic
    from convspec.graph.network import Network
    from convspec.limits import Budget


def lint(network: Network, space: SizeSpace, budget: Budget) -> Iterator[Diagnostic]:
    from convspec.rules.running import diagnostics  # reading the catalog needs none of the checks

    return diagnostics(network, space, budget)
