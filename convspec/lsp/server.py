"""Decides when each open file is checked, drops work that is stale, and keeps the results."""

from __future__ import annotations

import asyncio
from collections import defaultdict
from collections.abc import Coroutine
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from convspec import __version__
from convspec.analysis.report import Report
from convspec.diagnostics import ConvspecError
from convspec.diagnostics.source import Source
from convspec.lsp import findings
from convspec.lsp.checks import CheckRequest, Checks
from convspec.lsp.text import EditorFile, Text
from convspec.readers.python import source as python

_UNTIL_SAVED = "its code runs only when the file is saved"
_NOT_ALLOWED = (
    "that would run its code. To allow it on saving, turn on `convspec.runCode` in VS Code's user settings, "
    "or start the server with `--run-code`"
)


@dataclass
class Document:
    """A file that is open in the editor, with its latest results."""

    uri: str
    path: Path
    request: CheckRequest | None = None
    """The one that `reports` answer."""
    reports: list[Report] = field(default_factory=list)
    sources: dict[str, Source] = field(default_factory=dict)
    """The texts that were checked, by their names in spans."""
    marked: set[Path] = field(default_factory=set)
    """The files that show its findings."""
    has_run: bool = False
    """It is Python, and has been saved."""
    checking: asyncio.Task[None] | None = None
    sizes: asyncio.Task[list[Report]] | None = None

    @property
    def is_python(self) -> bool:
        return self.path.suffix == ".py"

    @property
    def is_busy(self) -> bool:
        return self.checking is not None and not self.checking.done()

    def drop_work(self) -> None:
        for task in filter(None, (self.checking, self.sizes)):
            task.cancel()
        self.checking = self.sizes = None


class Server(LanguageServer):
    def __init__(self, *, run_code: bool) -> None:
        # Whole texts, since pygls applies a partial change by lines that also end at a form feed or U+2028.
        super().__init__("convspec", __version__, types.TextDocumentSyncKind.Full)
        self.run_code = run_code
        """Only the command that starts the server says so. No message of the client's, and no file, can."""
        self.checks = Checks()
        self.documents: dict[str, Document] = {}

    def text_of(self, document: Document) -> str:
        return self.workspace.get_text_document(document.uri).source

    # When to check

    def opened(self, document: Document) -> None:
        self.documents[document.uri] = document
        self._start(document, self._announce(document) if document.is_python else self._check_text(document))

    def changed(self, document: Document) -> None:
        if not document.is_python:
            self._start(document, self._check_text(document))

    def saved(self, document: Document) -> None:
        if not document.is_python:
            if self.run_code:
                self._start(document, self._check_text(document, is_saved=True))
        elif not self.run_code:
            self._start(document, self._announce(document))
        else:  # any model that has been run may import it
            others = [each for each in self.documents.values() if each.has_run and each is not document]
            for each in (document, *(each for each in others if each.reports or each.is_busy)):
                each.has_run = True
                self._start(each, self._check(each, CheckRequest(each.path, None, run_code=True)))

    def closed(self, document: Document) -> None:
        document.drop_work()
        self._show(document, None, [])
        del self.documents[document.uri]

    def _start(self, document: Document, work: Coroutine[Any, Any, None]) -> None:
        document.drop_work()
        document.checking = asyncio.create_task(work)

    async def _check(self, document: Document, request: CheckRequest) -> None:
        self._show(document, request, await self.checks.ask(request))

    async def _check_text(self, document: Document, *, is_saved: bool = False) -> None:
        request = CheckRequest(document.path, self.text_of(document))
        await self._check(document, request)
        if is_saved and any(report.network and not report.network.is_spec for report in document.reports):
            await self._check(document, request._replace(run_code=True))

    async def _announce(self, document: Document) -> None:
        """Opening a file runs none of it. A declared model says so, or it would look sound."""
        why = _UNTIL_SAVED if self.run_code else _NOT_ALLOWED
        reports = await self.checks.ask(CheckRequest(document.path, self.text_of(document)))
        self._show(document, None, [each._replace(unchecked=(why,)) for each in reports])
        if self.run_code:
            await self.checks.warm_up(document.path)

    # Results

    async def settled(self, document: Document) -> None:
        """Wait for the check of what has been typed. Code may take long, and the editor is told when it is done."""
        while not document.is_python and document.checking and document.is_busy:
            await asyncio.wait([document.checking])

    async def sizes(self, document: Document) -> list[Report]:
        """Worked out only when asked for, and once for each check."""
        assert document.request is not None
        if document.sizes is None:
            request = document.request._replace(text=document.sources[""].text, command="sizes")
            document.sizes = asyncio.create_task(self.checks.ask(request))
        await asyncio.wait([task := document.sizes])
        return [] if task.cancelled() else task.result()

    def files(self, document: Document) -> findings.Files:
        """As they are in the editor at this moment."""
        opened = {each.path.resolve(): each for each in self.documents.values()}

        @cache
        def file(name: str) -> EditorFile:
            path = Path(name or document.path).resolve()
            if name and path == document.path.resolve():
                return file("")
            if name not in document.sources:
                document.sources[name] = _saved(path)
            checked, other = document.sources[name], opened.get(path) if name else document
            text = Text(checked, self.text_of(other) if other else _saved(path).text, self.workspace.position_codec)
            return EditorFile(path, other.uri if other else path.as_uri(), text)

        return file

    def _show(self, document: Document, request: CheckRequest | None, reports: list[Report]) -> None:
        if document.sizes:
            document.sizes.cancel()
        source = next((each.source for each in reports if each.source), None)
        document.request, document.reports, document.sizes = request, reports, None
        document.sources = {"": source or Source(self.text_of(document) if reports else "", str(document.path))}
        self._publish(document)
        if (able := self.client_capabilities.workspace) and able.inlay_hint and able.inlay_hint.refresh_support:
            self.workspace_inlay_hint_refresh(None)

    def _publish(self, document: Document) -> None:
        """A file's diagnostics are replaced all at once, and those of a shared file come from several models."""
        before, marks = document.marked, defaultdict[Path, list[types.Diagnostic]](list)
        for each in self.documents.values():
            if each is document or (each.is_python and each.reports):
                found = list(findings.diagnostics(each.reports, self.files(each))) if each.reports else []
                each.marked = {file.path for file, _ in found}
                for file, diagnostic in found:
                    marks[file.path] += [diagnostic] * (diagnostic not in marks[file.path])
        uris = {each.path.resolve(): each.uri for each in (*self.documents.values(), document)}
        for path in (*(before | document.marked) - {document.path.resolve()}, document.path.resolve()):
            self.text_document_publish_diagnostics(
                types.PublishDiagnosticsParams(uris.get(path, path.as_uri()), marks[path])
            )


def _saved(path: Path) -> Source:
    with suppress(ConvspecError):
        return python.read(path)
    return Source("", str(path))
