"""The sizes that work, as code: a guard in plain Python, or dimensions for `torch.export`."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from convspec.analysis.report import Report
from convspec.diagnostics import fault
from convspec.diagnostics.words import listed
from convspec.writers.code.syntax import WIDTH
from convspec.writers.sizes import guard, torch_export


class SizesCode(NamedTuple):
    text: str
    left_out: tuple[str, ...]
    """A sentence for each way in which the code takes fewer sizes than the network does."""


def emit(report: Report, form: str) -> SizesCode:
    """`report` is that of `sizes`. Raises `NetworkError` if there is nothing to write."""
    found, graph = report.sizes, report.graph
    if found is None or graph is None:
        raise fault("not-convertible", f"its sizes are not known: {listed(report.unchecked)}")
    if not found.any_work:
        raise fault("not-convertible", "no size works, other than by accidental broadcasting")
    title = report.path + (f" ({report.variant_kind} {report.variant})" if report.variant else "")
    remarks = [f"The input sizes at which {title} works, from `convspec sizes`."]
    if report.unchecked:
        remarks.append(f"It was only partly checked, so some of them may fail: {listed(report.unchecked)}.")
    code, left_out = (guard.write(found), []) if form == "python" else torch_export.write(found, graph)
    return SizesCode(f"{_comment([*remarks, *left_out])}\n\n{code}", tuple(left_out))


def _comment(sentences: Iterable[str]) -> str:
    """A name can neither end the comment nor, with `coding:`, choose how the file is decoded."""
    plain = ("".join(c if c.isprintable() else ascii(c)[1:-1] for c in sentence) for sentence in sentences)
    safe = (re.sub("(?<=coding)(?=[:=])", " ", text) for text in plain)
    return "\n".join(f"# {line}" for text in safe for line in textwrap.wrap(text, WIDTH - 2, break_on_hyphens=False))
