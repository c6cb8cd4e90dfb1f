"""Keeps each file's reports in the user's cache directory, with all that was read to make them.

An entry is named by what was asked, and holds only while everything that was read is as it was. Whatever is wrong with
the cache, the work is simply done again.
"""

from __future__ import annotations

import marshal
import os
import pickle
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from convspec import __version__, limits
from convspec.analysis.report import Report
from convspec.project.files import ProjectFile
from convspec.worker.watching import EVERY_VARIABLE, Dependencies, content, digest, listing, stamp, watched

_OF_THE_MOMENT = {"unreadable", "internal-fault", "limit-exceeded"}
_INSTALLED = (".dist-info", ".egg-info", ".egg-link", ".pth")
_TICK_NS = 2 * 10**9  # of the coarsest clock that a file system has


class _CacheEntry(NamedTuple):
    """An entry of the cache: reports, and the state of all that they depend on."""

    contents: dict[str, str]
    listings: dict[str, str]
    variables: dict[str, str]
    """Digests, since a value may be a secret."""
    stamped: str
    """Paths, joined by nulls."""
    stamps: str
    reports: bytes


class Cache:
    """For one run. `question` is all that the command asks, as plain values."""

    def __init__(self, question: object, *, with_graphs: bool) -> None:
        import platformdirs

        self._folder = platformdirs.user_cache_dir("convspec", appauthor=False)
        self._with_graphs = with_graphs
        self._began = time.time_ns()
        self._question = digest((question, __version__, sys.version, sys.executable, os.getcwd(), _installed()))
        self._keys: dict[str, str] = {}
        self._stamps: dict[str, tuple[str, int]] = {}
        self._shared = Dependencies()
        """What the work on any file has read besides that file. A reader may remember it for the next."""
        self._has_grown = False
        self.may_store = True

    def get(self, file: ProjectFile) -> list[Report] | None:
        key = self._keys[_name(file)] = self._key(file)
        with suppress(Exception), open(os.path.join(self._folder, key), "rb", opener=_without_waiting) as stored:
            if not _is_own(found := os.fstat(stored.fileno())) or found.st_size > limits.CACHE_BYTES // 8:
                return None
            check, data = stored.read(64).decode(), stored.read()
            if check == digest(key.encode() + data) and self._holds(entry := pickle.loads(zlib.decompress(data))):
                reports: list[Report] = pickle.loads(entry.reports)
                with suppress(OSError):
                    os.utime(stored.fileno())
                return reports
        return None

    def made(self, file: ProjectFile, work: Callable[[], list[Report]]) -> list[Report]:
        """Do the work for a file that `get` did not have, and keep what it gives."""
        reads, began = Dependencies(), time.monotonic()
        with watched(reads):
            reports = work()
        if file.target is None:
            self._shared.add(reads, but=os.path.join(os.getcwd(), file.path))
        # What gave up for lack of time may do better on a quieter machine.
        was_slow = (reads.seconds or time.monotonic() - began) > limits.DECISION_SECONDS
        is_lasting = all(_is_lasting(report, was_slow=was_slow) for report in reports)
        if self.may_store and is_lasting and (os.path.isfile(file.path) or file.target):
            with suppress(Exception):
                self._store(file, reports, reads)
        return reports

    @contextmanager
    def for_all(self) -> Iterator[None]:
        """What is read meanwhile counts for every file."""
        with watched(self._shared):
            yield

    def _store(self, file: ProjectFile, reports: list[Report], reads: Dependencies) -> None:
        packed = pickle.dumps([report.picklable(with_graph=self._with_graphs) for report in reports])
        reads.add(self._shared)
        reads.add_modules()
        stamps, latest = self._stamps_of(stamped := "\0".join(sorted(reads.stamped)))
        variables = {name: _variable(name) for name in reads.variables}
        entry, key = (
            _CacheEntry(reads.contents, reads.listings, variables, stamped, stamps, packed),
            self._keys[_name(file)],
        )
        # Anything that changed during the work may have been read in either state.
        if not (
            reads.is_complete and latest < self._began - _TICK_NS and self._holds(entry) and key == self._key(file)
        ):
            return
        data = zlib.compress(pickle.dumps(entry), 1)
        if len(data) < limits.CACHE_BYTES // 8:
            self._write(key, digest(key.encode() + data).encode() + data)

    def _write(self, key: str, data: bytes) -> None:
        import tempfile

        os.makedirs(self._folder, 0o700, exist_ok=True)
        descriptor, scratch = tempfile.mkstemp(dir=self._folder)
        self._has_grown = True
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        os.replace(scratch, os.path.join(self._folder, key))

    def close(self) -> None:
        """Past the limit, the entries that were used longest ago go."""
        if not self._has_grown:
            return
        with suppress(OSError), os.scandir(self._folder) as listed:
            files = sorted(
                ((each.stat(), each.path) for each in listed if each.is_file()), key=lambda x: -x[0].st_mtime
            )
            size = 0
            for found, path in files:
                if (size := size + max(found.st_size, 4096)) > limits.CACHE_BYTES:
                    os.unlink(path)

    def _key(self, file: ProjectFile) -> str:
        """With the file as it is now, so that going back to an earlier text finds its entry."""
        path, config = str(file.path), file.config
        text = content(path) or stamp(path)
        return digest((self._question, _name(file), file.may_be_other, text, config.root, config.table))

    def _holds(self, entry: _CacheEntry) -> bool:
        return (
            all(_variable(name) == value for name, value in entry.variables.items())
            and all(content(path) == value for path, value in entry.contents.items())
            and all(listing(path) == value for path, value in entry.listings.items())
            and self._stamps_of(entry.stamped)[0] == entry.stamps
        )

    def _stamps_of(self, paths: str) -> tuple[str, int]:
        """Their digest, and the time of the latest change. Many entries have the same libraries."""
        if paths not in self._stamps:
            found = list(map(stamp, paths.split("\0")))
            self._stamps[paths] = digest(marshal.dumps(found, 2)), max(found)[0]
        return self._stamps[paths]


def _name(file: ProjectFile) -> str:
    return str(file.target or file.path)


def _is_lasting(report: Report, *, was_slow: bool) -> bool:
    rules = {each.rule for each in report.diagnostics}
    return rules.isdisjoint(_OF_THE_MOMENT) and not (was_slow and (report.unchecked or "undecided" in rules))


def _variable(name: str) -> str:
    return digest(sorted(os.environ.items()) if name == EVERY_VARIABLE else os.environ.get(name))


def _installed() -> list[object]:
    """Each place that Python imports from, with the names and versions of the packages there."""
    found: list[object] = []
    for folder in sys.path:
        found.append(folder)
        with suppress(OSError):
            found += sorted(name for name in os.listdir(folder or ".") if name.endswith(_INSTALLED))
    return found


def _without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


def _is_own(found: os.stat_result) -> bool:
    """An entry is a pickle, so one that somebody else could have written is never read."""
    return not hasattr(os, "getuid") or (found.st_uid == os.getuid() and not found.st_mode & 0o022)
