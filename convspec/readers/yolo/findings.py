"""Warnings about the file itself, which hold whatever the scale and the image's size."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from convspec.diagnostics import Diagnostic, Fix, Span, TextEdit
from convspec.diagnostics.words import did_you_mean, listed, quoted, shortened
from convspec.readers.yolo import wiring
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.checker import RowFix
from convspec.readers.yolo.modules.declared import KEEPS
from convspec.readers.yolo.rows import Row

RUN_CODE = "pass `--run-code` to read it from your project's own code"

_NOT_LOOKED_UP = ("CBAM", "ChannelAttention", "SpatialAttention", "LightConv", "C3k", "Proto", "TransformerBlock")
_MOST_NAMED = 6
_MOST_KEYS_TO_SPELL = 50


def _warning(
    rule: str, message: str, span: Span, *help: Fix | str, row: int | None = None, notes: Iterable[str] = ()
) -> Diagnostic:
    layer = None if row is None else str(row)
    return Diagnostic(rule, message, span, "warning", layer, notes=tuple(notes)).with_help(help)


def rows_named(numbers: list[int]) -> str:
    if len(numbers) > _MOST_NAMED + 1:
        return f"rows {listed([*numbers[:_MOST_NAMED], f'{len(numbers) - _MOST_NAMED} more'])}"
    return f"{'rows' if len(numbers) > 1 else 'row'} {listed(numbers)}"


def unknown_modules(file: ModelFile) -> Iterator[Diagnostic]:
    uses: dict[str, list[Row]] = {}
    for row in file.rows:
        module = file.module(row)
        if module.opaque if module else not (row.is_redefined or file.typo_in(row)):
            uses.setdefault(row.module, []).append(row)
    for name, rows in uses.items():
        if name in file.modules:
            what, notes = "only the channels of its output are known", []
        else:
            hint = did_you_mean(name, (known for known in file.modules if _is_typo(name, known)))
            what, notes = f"its output is unknown{hint}", _why_unknown(file, name)
        first = rows[0]
        message = f"there is no rule for `{shortened(name)}` ({rows_named([row.number for row in rows])}), so {what}"
        example = f'`"{shortened(name)}" = "{_likely_declaration(file, first)}"`'
        help = f"or say what it does under `[tool.convspec.modules]` in pyproject.toml, as in {example}"
        yield _warning("unknown-module", message, first.spans["module"], RUN_CODE, help, row=first.number, notes=notes)


def unknown_activation(file: ModelFile) -> Iterator[Diagnostic]:
    if file.activation_is_unknown:
        name = shortened(str(file.activation))
        message = f"there is no rule for the activation `{name}`"
        help = f'if your parser has it, write `"{name}" = "{KEEPS}"` under `[tool.convspec.modules]` in pyproject.toml'
        usual = [f"the one in `torch.nn` is `nn.{name}()`"] if f"nn.{name}" in file.modules else []
        yield _warning("unknown-module", message, file.keys.root.values["activation"].span, *usual, help)


def _why_unknown(file: ModelFile, name: str) -> list[str]:
    if not file.repository.is_package:
        return [f"the file is read as one for {file.repository.title}; the setting `yolo-repository` overrides that"]
    if name in _NOT_LOOKED_UP:
        return ["the ultralytics package defines it, but a file can name it only once the parser is patched"]
    return []


def _likely_declaration(file: ModelFile, row: Row) -> str:
    """One that suits how the row is written, since people paste the example."""
    if len(row.reads) > 1:
        return "like Detect" if row.number == len(file.rows) - 1 else "like Concat"
    if row.module in file.modules:
        return "like Conv"
    if not row.args or not isinstance(row.args[0], int):
        return KEEPS
    if row.module.startswith(("C2", "C3")):
        return "like C2f"
    return "like Conv" if "conv" in row.module.lower() else KEEPS


def _is_typo(name: str, known: str) -> bool:
    """Forks name their modules after the usual ones, so only the same letters in another case or order count."""
    return len(name) == len(known) and sorted(name.lower()) == sorted(known.lower())


def ignored_keys(file: ModelFile) -> Iterator[Diagnostic]:
    keys, repository = file.keys, file.repository
    for again in keys.root.duplicates:
        message = f"`{shortened(again.text)}` is written again on line {again.span.line}, so this one has no effect"
        yield _warning("ignored-key", message, keys.span(again.text))
    # A changed parser may read any key.
    patched = file.signs or any(row.module not in repository.modules for row in file.rows)
    for count, key in enumerate(keys.root.values):
        ignored = _misleading_key(file, key)
        if not ignored and key not in repository.keys and key != "channels" and not patched:
            hint = did_you_mean(key, repository.keys) if count < _MOST_KEYS_TO_SPELL else ""
            ignored = _Ignored(f"{repository.title} does not read it{hint}")
        if ignored:
            message = f"`{shortened(key)}` has no effect: {ignored.why}"
            yield _warning("ignored-key", message, keys.span(key), *ignored.help)


class _Ignored(NamedTuple):
    why: str
    help: tuple[str, ...] = ()


def _misleading_key(file: ModelFile, key: str) -> _Ignored | None:
    """A key that does count in another repository, release or kind of model."""
    if not file.repository.is_package:
        return _Ignored(f"{file.repository.title} reads `ch`") if key == "channels" else None
    if key == "scale":
        help = "put the letter in the name, as in `yolo11l-custom.yaml`, or keep one entry in `scales`"
        return _Ignored("the scale comes from the file's name, or else is the first in `scales`", (help,))
    if key == "ch" and file.classifies:
        return _Ignored("only older releases read it", ("write `channels`",))
    if key in ("ch", "channels") and not file.classifies:
        help = "training takes them from `channels` in the dataset's file; to check that, use `--set channels=N`"
        return _Ignored("this model is built for 3 input channels whatever the file says", (help,))
    if key in ("depth_multiple", "width_multiple") and file.keys.get("scales"):
        return _Ignored("`scales` overrides it")
    return None


def missing_keys(file: ModelFile) -> Iterator[Diagnostic]:
    lacking = [key for key in ("depth_multiple", "width_multiple") if key not in file.keys]
    if lacking and not file.repository.is_package:
        message = f"`anchors` marks a file for {file.repository.title}, which also needs {quoted(lacking)}"
        help = f"add {quoted(f'{key}: 1.0' for key in lacking)}, which is how it was checked"
        other = "for the ultralytics package, drop `anchors` here and in the head, which takes only `[nc]` there"
        span = file.keys.span("anchors")
        indent = file.source.line(span.line)[: span.column - 1]
        lines = "".join(f"{key}: 1.0{file.source.newline}{indent}" for key in lacking)
        edits = () if indent.strip() or file.source.text.lstrip().startswith("{") else (TextEdit(span.start, lines),)
        yield _warning("missing-key", message, span, Fix(help, edits), other)


def unused_rows(file: ModelFile, mend: Callable[[], RowFix | None]) -> Iterator[Diagnostic]:
    """`mend` looks for indices that would put every row to use."""

    def unused(number: int, *help: Fix | str, notes: Iterable[str] = ()) -> Diagnostic:
        message = f"nothing reads {rows[number]}, so it is computed for nothing and never trained"
        return _warning("unused-layer", message, rows[number].span, *help, row=number, notes=notes)

    rows = file.rows
    dead = wiring.dead(rows)
    if not dead or any(None in row.reads for row in rows):  # a wrong index may be meant for them
        return
    if (file.signs or file.traces) and any((module := file.module(rows[number])) and module.head for number in dead):
        return  # such a parser may give what every head gives
    read = {number for row in rows for number in row.reads}
    first, *others = sorted(dead - read)
    notes = [f"only unused rows read {rows_named(sorted(dead & read))}"] if dead & read else []
    usual = "read it, or delete it and renumber"
    if fix := mend():
        notes += [fix.note] if fix.note else []
        yield unused(first, fix.written(file), "or delete it and renumber", notes=notes)
    else:
        yield unused(first, usual, notes=notes)
    for number in others:
        yield unused(number, usual)


def stale_comments(file: ModelFile, is_sound: Callable[[], bool]) -> Iterator[Diagnostic]:
    """The old numbers are what shows how to mend an index, so they are rewritten only if none seems wrong."""
    comments = wiring.number_comments(file.rows, file.source)
    for moved, group in groupby(comments, lambda comment: comment.row - comment.says):
        if moved:
            first, *others = group
            message = f"the comment says {first.says}, but this is row {first.row}"
            if others:
                message += f"; it is the first of {len(others) + 1} that are out by {abs(moved)}"
            help = "renumber the comments, and see that no index in `from` still follows the old numbers"
            edits = tuple(TextEdit(comment.span, str(comment.row)) for comment in (first, *others))
            fix = Fix(help, edits) if not wiring.dead(file.rows) and is_sound() else help
            yield _warning("stale-comment", message, first.span, fix, row=first.row)
