"""One command's work on one file after another. Whatever goes wrong with a file ends up in its report."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from convspec import __version__, readers
from convspec.analysis.report import Report
from convspec.diagnostics import Diagnostic, NetworkError, UsageError
from convspec.diagnostics.source import Source
from convspec.graph.network import Network, Settings
from convspec.project.files import Found
from convspec.project.selection import selected
from convspec.project.settings import NO_SCALES, applied, require_known


class Job:
    """`lints` says that `work` applies every rule. `prepare` changes each network before the settings apply to it.

    A hook has the same options whatever a commit touches, so `for_hook` lets them name what no file has.
    """

    def __init__(
        self,
        work: Callable[[Network], Report],
        settings: Settings | None = None,
        scale: str | None = None,
        *,
        lints: bool = False,
        for_hook: bool = False,
        prepare: Callable[[Network], Network] | None = None,
        inputs: Sequence[str] = (),
        training: bool = False,
    ) -> None:
        self._inputs, self._training = inputs, training
        self._work = work
        self._settings = settings or {}
        self._scale = scale
        self._for_hook = for_hook
        self._complete = lints and scale is None
        self._prepare = prepare or (lambda network: network)
        self._read_ahead: dict[Path, list[Network] | Report] = {}

    def reports(self, file: Found, unsaved: Mapping[Path, str] = {}) -> list[Report]:
        """One for each network in the file, less what is silenced.

        `unsaved` has texts to read in place of what files hold, by their resolved paths.
        """
        ahead = self._read_ahead.pop(file.path, None)
        read = self._read(file, unsaved) if ahead is None or (unsaved and file.path.is_file()) else ahead
        if isinstance(read, Report):
            return [read]
        return selected([self._apply(network) for network in read], file.config, complete=self._complete)

    def skips(self, file: Found) -> bool:
        read = self._read(file)
        return isinstance(read, Report) and read.skipped

    def check_options(self, files: Sequence[Found]) -> None:
        """A name or a scale that no network has is a slip, unless a file that might have it cannot be read."""
        if self._for_hook:
            return
        known: set[str] = set()
        scaled = self._scale is None
        for file in files:
            if scaled and self._settings.keys() <= known:
                return
            read = self._read(file)
            if not self._read_ahead or not file.path.is_file():  # the first, for speed; a pipe, of necessity
                self._read_ahead[file.path] = read
            if isinstance(read, Report):
                if read.skipped:
                    continue
                return
            try:
                known.update(*(self._prepare(network).settable() for network in read))
            except Exception:  # the same will happen when the file is worked on, and be reported then
                return
            scaled = scaled or any(map(readers.applied_scale, read))
        require_known(self._settings, known)
        if not scaled:
            raise UsageError(NO_SCALES)

    def _read(self, file: Found, unsaved: Mapping[Path, str] = {}) -> list[Network] | Report:
        """The file's networks, or the report on why there are none."""
        path = str(file.path)
        try:
            if file.target:
                from convspec.readers.pytorch import read_module
                from convspec.readers.pytorch.factory import Factory

                factory = Factory(file.target.place, file.target.name)
                model = factory.build(factory.load())
                return [read_module(model, self._inputs, training=self._training).changed(path=str(file.target))]
            if unsaved and (text := unsaved.get(Path(os.path.realpath(path)))) is not None:
                return readers.read_text(Source(text, path), self._scale, file.config.table)
            return readers.read(file.path, self._scale, file.config.table)
        except readers.NotANetwork as other:
            if file.may_be_other:
                return Report(path, skipped=True)
            return Report(path, other.explained().diagnostics, source=other.source)
        except NetworkError as error:
            return Report(path, error.diagnostics, source=error.source)
        except UsageError as error:
            return Report(path, (Diagnostic("unreadable", str(error)),))
        except Exception as error:
            return _crashed(path, error)

    def _apply(self, network: Network) -> Report:
        try:
            network = self._prepare(network)
            own = {name: value for name, value in self._settings.items() if name in network.settable()}
            return self._work(applied(network, own, skip_unknown=self._for_hook))
        except UsageError:
            raise
        except NetworkError as error:
            return Report(network.path, error.diagnostics, source=network.source)
        except Exception as error:
            return _crashed(network.path, error)


def _crashed(path: str, error: Exception) -> Report:
    return Report(path, (unexpected(error),))


def unexpected(error: Exception) -> Diagnostic:
    """Short of memory running out, convspec itself or a plugin is at fault."""
    if isinstance(error, MemoryError):
        return Diagnostic("limit-exceeded", "there is not enough memory for this")
    if os.environ.get("CONVSPEC_TRACEBACK"):
        raise error
    what = f"{type(error).__name__}: {error} (convspec {__version__}, Python {sys.version.split()[0]})"
    return Diagnostic("internal-fault", f"internal fault: {what}; please report it, with CONVSPEC_TRACEBACK=1 set")
