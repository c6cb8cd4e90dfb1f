"""What was established about a network, in a line or two, and the count that ends a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic
from convspec.diagnostics.words import assignments, counted, listed
from convspec.dims.ranges import describe
from convspec.render.findings import at_variants
from convspec.render.terminal import Style, harmless

_MOST_REASONS = 4


def title(report: Report) -> str:
    model = f":{report.model}" if report.model else ""
    return harmless(report.path + model + (f" ({report.variant_kind} {report.variant})" if report.variant else ""))


def outcomes(reports: Sequence[Report], style: Style) -> Iterator[str]:
    """The `ok` or `partial` lines of one file's networks. Variants that fare alike share a line."""
    alike: dict[tuple[str, str, str, str | None], list[Report]] = {}
    for report in reports:
        if report.status in ("ok", "partial"):
            alike.setdefault((report.status, _detail(report), _confirmation(report), report.model), []).append(report)
    for (status, detail, confirmation, _), group in alike.items():
        painted = style.paint(status, "not checked" if group[0].is_unread else status)
        if len(group) == 1:
            head = f"{title(group[0])}: {painted}"
        else:
            where = at_variants(group[0].variant_kind, [each.variant for each in group])
            head = f"{harmless(group[0].path)}: {painted} {harmless(where)}"
        yield head + (f", {harmless(detail)}" if detail else "")
        yield from assumptions(group[0])
        if confirmation:
            yield f"  {harmless(confirmation)}"


def assumptions(report: Report) -> list[str]:
    return [harmless(f"  assuming {listed(report.assumed)}")] if report.assumed else []


def _detail(report: Report) -> str:
    if report.unchecked:
        return _reasons(report.unchecked)
    by_words: dict[str, list[str]] = {}
    for claim in report.claims:
        if claim.verdict == "proved":
            by_words.setdefault(describe(claim.members), []).append(claim.size)
    claims = "; ".join(f"{listed(names)}: {words}" for words, names in by_words.items())
    causal = " causal" if report.network and report.network.causal else ""  # had it not been proved, it is an error
    if by_words:
        return f"proved{causal} for every claimed size ({claims})"
    return "proved causal" if causal else ""


def _confirmation(report: Report) -> str:
    if not report.confirmed_at or not report.graph:
        return ""
    layers = [node.layer for node in report.graph.nodes if node.layer]
    passed_over = any(layer.on_trust for layer in layers) or any(node.shape_only for node in report.graph.nodes)
    other = "other " if passed_over else ""
    but = " but the stand-ins" if any(layer.stands_in for layer in layers) else ""
    return f"NumPy confirms the shape of every {other}layer{but}{_where_confirmed(report)}"


def _where_confirmed(report: Report) -> str:
    return " at " + "; ".join(map(assignments, report.confirmed_at)) if any(report.confirmed_at) else ""


def _reasons(unchecked: Iterable[str]) -> str:
    every = list(dict.fromkeys(unchecked))
    if len(every) <= _MOST_REASONS:
        return listed(every)
    shown = every[: _MOST_REASONS - 1]
    return listed([*shown, f"{len(every) - len(shown):,} more such"])


def partly_checked(reports: Sequence[Report]) -> list[str]:
    """A sentence on why a file's result is partial, if it is."""
    unchecked = [reason for report in reports if report.status == "partial" for reason in report.unchecked]
    extent = "not" if all(report.is_unread for report in reports) else "only partly"
    return [harmless(f"{extent} checked: {_reasons(unchecked)}")] if unchecked else []


class RunSummary:
    """Counts files and findings for the last line."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()

    def add(self, reports: Sequence[Report], shown: Iterable[Diagnostic]) -> None:
        is_unread = all(report.is_unread for report in reports)
        self._counts["skipped" if reports[0].skipped else "unread" if is_unread else "checked"] += 1
        if not is_unread and any(report.status == "partial" for report in reports):
            self._counts["partial"] += 1
        self._counts.update(found.severity for found in shown)

    @property
    def is_one_clean_file(self) -> bool:
        return self._counts == {"checked": 1}

    @property
    def has_no_network(self) -> bool:
        return self._counts.keys() <= {"skipped"}

    def __str__(self) -> str:
        counts = self._counts
        parts = [counted(counts[severity], severity) for severity in ("error", "warning") if counts[severity]]
        if counts["partial"]:
            parts.append(f"{counts['partial']:,} only partly checked")
        text = f"{counted(counts['checked'], 'file')} checked: {listed(parts) if parts else 'no errors'}"
        text += f"; {counts['unread']:,} not checked" if counts["unread"] else ""
        return text + (f"; {counted(counts['skipped'], 'other file')} skipped" if counts["skipped"] else "")


def solutions_text(report: Report) -> Iterator[str]:
    if not report.solutions:
        return
    if report.solutions == ({},):
        yield f"{title(report)}: there are no open unknowns"
    else:
        several = len(report.solutions) > 1
        found = f"{counted(len(report.solutions), 'solution')}, best first" if several else "solved"
        yield f"{title(report)}: {found}"
        yield from (harmless(f"  {assignments(solution)}") for solution in report.solutions)
        if report.confirmed_at:
            yield harmless(f"NumPy confirms {'the first' if several else 'it'}{_where_confirmed(report)}")
    if report.unchecked:
        yield harmless(f"partial: {listed(report.unchecked)}")
