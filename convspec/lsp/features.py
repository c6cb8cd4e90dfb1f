"""The protocol's messages, one function each."""

from __future__ import annotations

import logging
import os
from contextlib import closing, suppress
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path

from convspec.diagnostics import Span
from convspec.diagnostics.source import Source
from convspec.lsp import findings, shapes
from convspec.lsp.completion import completions
from convspec.lsp.cursor import definition
from convspec.lsp.server import Document, Server
from convspec.lsp.text import Text


def serve(*, run_code: bool) -> int:
    logging.getLogger("pygls").setLevel(logging.ERROR)  # it warns whenever a request is cancelled too late
    server = Server(run_code=run_code)
    saving, fixing = types.SaveOptions(), types.CodeActionOptions([types.CodeActionKind.QuickFix])
    server.feature(types.INITIALIZE)(_initialize)
    server.feature(types.TEXT_DOCUMENT_DID_OPEN)(_did_open)
    server.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_did_change)
    server.feature(types.TEXT_DOCUMENT_DID_SAVE, saving)(_did_save)
    server.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_did_close)
    server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_did_change_settings)
    server.feature(types.TEXT_DOCUMENT_CODE_ACTION, fixing)(_code_action)
    server.feature(types.TEXT_DOCUMENT_INLAY_HINT)(_inlay_hint)
    server.feature(types.TEXT_DOCUMENT_HOVER)(_hover)
    server.feature(types.TEXT_DOCUMENT_COMPLETION)(_completion)
    server.feature(types.TEXT_DOCUMENT_DEFINITION)(_definition)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a plugin prints must not end up among them
    with closing(server.checks):
        server.start_io(stdout=replies)
    return 0


def _initialize(ls: Server, _: types.InitializeParams) -> None:
    """A model's imports and relative paths start from the project, wherever the editor was started."""
    if path := os.environ.get("PYTHONPATH"):  # or an empty entry would have the workers import the project's files
        os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, path.split(os.pathsep)))
    with suppress(OSError):
        os.chdir(ls.workspace.root_path or ".")


def _did_open(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    if path := to_fs_path(uri := params.text_document.uri):
        ls.opened(Document(uri, Path(path)))


def _did_change(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    if document := ls.documents.get(params.text_document.uri):
        ls.changed(document)


def _did_save(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    if document := ls.documents.get(params.text_document.uri):
        ls.saved(document)


def _did_close(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if document := ls.documents.get(params.text_document.uri):
        ls.closed(document)


def _did_change_settings(ls: Server, _: types.DidChangeWatchedFilesParams) -> None:
    """The client watches pyproject.toml."""
    for document in ls.documents.values():
        ls.changed(document)


async def _concerning(ls: Server, uri: str) -> tuple[Path, list[Document]]:
    """An open file, and the documents whose reports may speak of it: a model in Python spreads over several."""
    if document := ls.documents.get(uri):
        await ls.settled(document)
    if not (document := ls.documents.get(uri)):
        return Path(), []
    others = [each for each in ls.documents.values() if each.is_python and document.is_python and each is not document]
    return document.path.resolve(), [each for each in (document, *others) if each.reports]


async def _layers(ls: Server, uri: str) -> tuple[dict[Span, list[shapes.Use]], Text] | None:
    path, documents = await _concerning(ls, uri)
    for document in documents:
        if layers := shapes.written(document.reports, files := ls.files(document), path):
            return layers, files(next(iter(layers)).file).text
    return None


async def _code_action(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction]:
    path, documents = await _concerning(ls, params.text_document.uri)
    found = (
        fix for each in documents for fix in findings.quick_fixes(each.reports, ls.files(each), path, params.range)
    )
    return list({(fix.title, repr(fix.edit)): fix for fix in found}.values())


async def _inlay_hint(ls: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    found = await _layers(ls, params.text_document.uri)
    hints = list(shapes.hints(*found)) if found else []
    if (document := ls.documents.get(params.text_document.uri)) and document.reports:
        hints += shapes.assumed(document.reports, ls.files(document)("").text)
    return [hint for hint in hints if params.range.start <= hint.position <= params.range.end]


async def _hover(ls: Server, params: types.HoverParams) -> types.Hover | None:
    lines, place = [], None
    if (found := await _layers(ls, params.text_document.uri)) and (span := shapes.innermost(*found, params.position)):
        lines, place = shapes.table(found[0][span]), found[1].range(span)
    if (document := ls.documents.get(params.text_document.uri)) and (inputs := shapes.inputs(document.reports)):
        text = ls.files(document)("").text
        if span := shapes.innermost(inputs, text, params.position):
            sizes = shapes.sizes(await ls.sizes(document), inputs[span])
            lines, place = [*sizes, "", *lines] if lines else sizes, text.range(span)
    return types.Hover(shapes.verbatim(lines), place) if lines else None


def _typed(ls: Server, uri: str) -> tuple[Source, Text] | None:
    if not (document := ls.documents.get(uri)) or document.is_python:
        return None
    source = Source(now := ls.text_of(document), str(document.path))
    return source, Text(source, now, ls.workspace.position_codec)


def _completion(ls: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    typed = _typed(ls, params.text_document.uri)
    return completions(*typed, params.position) if typed else []


def _definition(ls: Server, params: types.DefinitionParams) -> types.Location | None:
    if not (typed := _typed(ls, params.text_document.uri)):
        return None
    source, text = typed
    span = definition(source, text.offset(params.position))
    return types.Location(params.text_document.uri, text.range(span)) if span else None
