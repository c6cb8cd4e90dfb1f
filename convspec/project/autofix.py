"""Applies the best fixes to a project's files: in memory, checking again after each, and on disk only at the end."""

from __future__ import annotations

import codecs
import json
import os
import re
import tokenize
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from difflib import unified_diff
from io import BytesIO
from pathlib import Path
from typing import NamedTuple, TypeAlias

from convspec import limits
from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, Fix, TextEdit, file_of
from convspec.diagnostics.source import Source
from convspec.project.saving import save_all

Texts: TypeAlias = Mapping[Path, str]
"""By resolved path."""
Check: TypeAlias = Callable[[Texts], list[Report]]
"""Checks one file, reading these texts in place of what is on disk."""

_INSTALLED = {"site-packages", "dist-packages", "node_modules", ".git"}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",  # before UTF-16's, which it starts with
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}
_NO_TEXT = re.compile("[\udc80-\udcff]")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")  # as `patch` and git count them


class _LeftAlone(Exception):
    """A file that must not be changed. The message says why."""


class _Original(NamedTuple):
    """A file as it was found."""

    data: bytes
    mark: bytes
    encoding: str

    @property
    def text(self) -> str:
        return self.data[len(self.mark) :].decode(self.encoding, "surrogateescape")

    def encoded(self, text: str) -> bytes:
        return self.mark + text.encode(self.encoding, "surrogateescape")


class FixResult(NamedTuple):
    reports: list[Report]
    """On the file as it is after the fixes."""
    fixes: Sequence[Fix] = ()
    texts: Texts = {}
    """Every text that differs from what is on disk."""


class Fixer:
    """Holds the fixed texts of any number of files until they are saved."""

    def __init__(self) -> None:
        self._originals: dict[Path, _Original] = {}
        self._texts: Texts = {}
        self.refusals: list[str] = []
        """Why files were left alone, or fixed only in part, each as a sentence."""

    def fix(self, check: Check, roots: Sequence[Path], *, warnings: bool, others: Sequence[Check] = ()) -> FixResult:
        """Fix one file's errors, and its `warnings` if so asked, changing only files under `roots`.

        A fix may uncover the next fault, so what is kept is the best state that any run of fixes reached.
        It is dropped if it breaks one of the `others`, which may be built from the same files.
        """
        first = best = state = FixResult(check(_as_read(self._texts)), (), self._texts)
        seen = [state.texts]
        for _ in range(limits.FIX_ROUNDS):
            for found, fix in _candidates(state.reports, warnings=warnings):
                texts = self._edited(state, fix, roots)
                if texts is not None and texts not in seen:
                    seen.append(texts)
                    if _is_progress(state.reports, reports := check(_as_read(texts)), found):
                        state = FixResult(reports, (*state.fixes, fix), texts)
                        break
            else:
                break
            if _faults(state.reports) < _faults(best.reports):
                best = state
        else:
            self.refusals.append(f"{best.reports[0].path} has reached the limit of {limits.FIX_ROUNDS} fixes at a time")
        if len(seen) > 1 and not best.fixes:
            self.refusals.append(f"{best.reports[0].path} is left alone: with its fixes it has no fewer faults")
        if best.fixes and (broken := _broken(others, first.texts, best.texts)):
            self.refusals.append(f"{best.reports[0].path} is left alone: its fixes would break {broken}")
            best = first
        self._texts = best.texts
        return best

    def save(self) -> None:
        """Write all the fixed files or none. Raises `UsageError`."""
        texts, originals, self._texts, self._originals = self._texts, self._originals, {}, {}
        save_all({path: (originals[path].data, originals[path].encoded(text)) for path, text in texts.items()})

    def patch(self) -> bytes:
        """The fixes as a unified diff, for `git apply` or `patch -p1` in the working directory."""
        lines: list[str] = []
        for path, text in sorted(self._texts.items()):
            original, name = self._originals[path], Path(os.path.relpath(path)).as_posix()
            # No patch applies to UTF-16 or UTF-32, so those are only shown.
            is_wide = original.encoding.startswith(("utf-16", "utf-32"))
            versions = (each.encode() if is_wide else original.encoded(each) for each in (original.text, text))
            old, new = (_LINE.findall(each.decode(errors="surrogateescape")) for each in versions)
            end = "\t" if " " in name else ""
            lines += unified_diff(old, new, f"a/{name}{end}", f"b/{name}{end}")
        whole = (line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in lines)
        return "".join(whole).encode(errors="surrogateescape")

    def _edited(self, state: FixResult, fix: Fix, roots: Sequence[Path]) -> Texts | None:
        """None if any of the fix's files must be left alone."""
        checked = state.reports[0]
        by_file: dict[Path, list[TextEdit]] = {}
        for edit in fix.edits:
            by_file.setdefault(Path(os.path.realpath(file_of(edit.span, checked.path))), []).append(edit)
        texts = dict(state.texts)
        for path, edits in by_file.items():
            try:
                _require_own(path, roots)
                source = Source(texts[path] if path in texts else self._original(path).text, str(path))
                if (
                    checked.source
                    and not edits[0].span.file
                    and _NO_TEXT.sub("\ufffd", source.text) != checked.source.text
                ):
                    raise _LeftAlone("it is not the text that was checked, as when it holds control characters")
            except _LeftAlone as why:
                if (refusal := f"{path} is left alone: {why}") not in self.refusals:
                    self.refusals.append(refusal)
                return None
            texts[path] = source.edited(edits).text
        return texts

    def _original(self, path: Path) -> _Original:
        if path not in self._originals:
            try:
                data = path.read_bytes()
                mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
                found = _Original(data, mark, _MARKS[mark] if mark else _encoding(path, data))
                if found.encoded(found.text) != data:
                    raise _LeftAlone("its encoding could not be kept")
            except (OSError, UnicodeError, SyntaxError):
                raise _LeftAlone("it cannot be read as text") from None
            self._originals[path] = found
        return self._originals[path]


def project_roots(file: Path, named: Sequence[str]) -> list[Path]:
    """The user's project: the working directory, the paths that they named, and the repository of the checked file.

    A link that leads out of these does not make its target part of it.
    """
    folders = [Path(os.path.realpath(path if os.path.isdir(path) else Path(path).parent)) for path in named]  # noqa: PTH112
    place = Path(os.path.realpath(file.parent))
    roots = [Path.cwd().resolve(), *(folder for folder in folders if place.is_relative_to(folder))]
    repository = next((folder for folder in (place, *place.parents) if os.path.lexists(folder / ".git")), None)
    return [*roots, repository] if repository else roots


def _require_own(path: Path, roots: Sequence[Path]) -> None:
    if not any(map(path.is_relative_to, roots)):
        raise _LeftAlone("it is outside the project")
    if not _INSTALLED.isdisjoint(path.parts):
        raise _LeftAlone("it belongs to an installed package")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file can raise)
        raise _LeftAlone("it is not a regular file")


def _encoding(path: Path, data: bytes) -> str:
    return tokenize.detect_encoding(BytesIO(data).readline)[0] if path.suffix == ".py" else json.detect_encoding(data)


def _as_read(texts: Texts) -> Texts:
    """Bytes that are no text are kept in the file, and replaced for a check."""
    return {path: _NO_TEXT.sub("\ufffd", text) for path, text in texts.items()}


def _candidates(reports: Sequence[Report], *, warnings: bool) -> Iterator[tuple[Diagnostic, Fix]]:
    """Each finding's best fix. If that has no edits, a lesser one is not applied in its place."""
    for severity in ("error", "warning") if warnings else ("error",):
        for found in (found for report in reports for found in report.diagnostics if found.severity == severity):
            if found.fixes and found.fixes[0].edits:
                yield found, found.fixes[0]


def _faults(reports: Sequence[Report]) -> tuple[int, int]:
    counts = Counter(found.severity for report in reports for found in report.diagnostics)
    return counts["error"], counts["warning"]


def _broken(checks: Sequence[Check], old: Texts, new: Texts) -> str | None:
    """The first file that has more errors with the `new` texts."""
    for check in checks:
        after = check(_as_read(new))
        if (errors := _faults(after)[0]) and errors > _faults(check(_as_read(old)))[0]:
            return after[0].path
    return None


def _is_progress(before: Sequence[Report], after: Sequence[Report], fixed: Diagnostic) -> bool:
    """The finding is gone, and the file can still be read and checked as fully."""

    def count(reports: Sequence[Report]) -> int:
        every = (found for report in reports for found in report.diagnostics)
        return sum(
            (found.rule, found.layer, found.message) == (fixed.rule, fixed.layer, fixed.message) for found in every
        )

    def is_whole(reports: Sequence[Report]) -> bool:
        # Code is read only as far as its first error, so a part that cannot be checked shows only after the fix.
        return not any(report.unchecked and not (report.network and report.network.is_code) for report in reports)

    return (
        all(report.network for report in after) and is_whole(after) >= is_whole(before) and count(after) < count(before)
    )
