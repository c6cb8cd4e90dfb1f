"""Warnings about the file itself, which hold whatever the scale and the image's size."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from convspec.diagnostics import Diagnostic, Fix, Span, TextEdit
from convspec.diagnostics.words import did_you_mean, listed, quoted, shortened
from convspec.dims import symbol
from convspec.graph import Tensor
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.fixes.checker import RowChecker
from convspec.readers.yolo.lower import lowered
from convspec.readers.yolo.modules.declared import KEEPS
from convspec.readers.yolo.rows import Row, number_comments, unused_rows, upstream
from convspec.readers.yolo.toolkit.call import RowCall, args_only

_NOT_LOOKED_UP = ("CBAM", "ChannelAttention", "SpatialAttention", "LightConv", "C3k", "Proto", "TransformerBlock")
_RESIZES = re.compile(r"down|(?<!gro)up|sampl|pool(?!ing|former)|stem|embed|merg|focus|spd|depth$|carafe", re.I)
_KEEPS_SIZE = "keeps its size"
_MOST_NAMED = 6
_MOST_KEYS_TO_SPELL = 50


def warnings(file: ModelFile, checker: RowChecker) -> list[Diagnostic]:
    found = [*file.signs, *_missing_keys(file), *_unread_rows(file, checker), *_stale_comments(file, checker)]
    if file.traces is None:  # a fork's own code knows every module, and may read any key
        found += [*unknown_modules(file), *_unknown_activation(file), *_ignored_keys(file)]
        found += _hidden_index(file, checker)
    return found


def warning(
    rule: str, message: str, span: Span, *help: Fix | str, row: int | None = None, notes: Iterable[str] = ()
) -> Diagnostic:
    layer = None if row is None else str(row)
    return Diagnostic(rule, message, span, "warning", layer, notes=tuple(notes)).with_help(help)


def rows_named(numbers: list[int]) -> str:
    if len(numbers) > _MOST_NAMED + 1:
        return f"rows {listed([*numbers[:_MOST_NAMED], f'{len(numbers) - _MOST_NAMED} more'])}"
    return f"{'rows' if len(numbers) > 1 else 'row'} {listed(numbers)}"


# Modules with no rule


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
        yield warning(
            "unknown-module", message, first.spans["module"], *file.run_code_help, help, row=first.number, notes=notes
        )


def _unknown_activation(file: ModelFile) -> Iterator[Diagnostic]:
    if file.activation_is_unknown:
        name = shortened(str(file.activation))
        message = f"there is no rule for the activation `{name}`"
        help = f'if your parser has it, write `"{name}" = "{KEEPS}"` under `[tool.convspec.modules]` in pyproject.toml'
        usual = [f"the one in `torch.nn` is `nn.{name}()`"] if f"nn.{name}" in file.modules else []
        yield warning("unknown-module", message, file.keys.root.values["activation"].span, *usual, help)


def _why_unknown(file: ModelFile, name: str) -> list[str]:
    if not file.repository.is_package:
        return [f"the file is read as one for {file.repository.title}; the setting `yolo-repository` overrides that"]
    if name in _NOT_LOOKED_UP:
        return ["the ultralytics package defines it, but a file can name it only once the parser is patched"]
    return []


def _likely_declaration(file: ModelFile, row: Row) -> str:
    """A declaration that suits how the row is written, since people paste the example."""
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
    """Whether two names have the same letters. Forks name modules after the usual ones, so being close is no sign."""
    return len(name) == len(known) and sorted(name.lower()) == sorted(known.lower())


def _hidden_index(file: ModelFile, checker: RowChecker) -> Iterator[Diagnostic]:
    """A wrong index that an unknown module would hide, at the first join that shows one.

    An unknown module may resize its map, so a `Concat` after it fits any index. Most such modules keep the size,
    though. If the file fails on that assumption, and other indices would mend it, the indices are probably wrong.
    """
    assumed = {row.number for row in file.rows if _likely_keeps_size(file, row)}
    if not assumed:
        return
    keeping = (row._replace(module=_KEEPS_SIZE, repeats=1, args=[], is_redefined=False) for row in file.rows)
    copy = file.with_rows(row for row in keeping if row.number in assumed)
    copy = copy._replace(modules={**file.modules, _KEEPS_SIZE: args_only(_same_size, opaque=True)})
    model = lowered(copy, file.scales[0], {})
    row = next(filter(model.odd_inputs, filter(copy.joins, copy.rows)), None)
    if row is None:
        return
    from convspec.readers.yolo.fixes.candidates import Candidates

    place, budget = model.odd_inputs(row)[0], checker.budget
    candidates = Candidates(model, budget)
    level, wanted = model.level(row.reads[place]), model.level(row.reads[row.main_input])
    assert level is not None and wanted is not None
    every = chain(candidates.renumbered(lambda one: one.moved > 1), candidates.repointed(row, place, wanted))
    fix = RowChecker(copy, budget).first_that_mends(every)
    if not (fix or budget.cut_short or budget.narrowed):  # no other indices suit the assumption
        return
    has_error = not checker.mends(file.rows, {}) and not budget.cut_short  # which already speaks of the indices
    notes = budget.take_notes(found_a_fix=bool(fix))
    if not has_error:
        above = sorted(assumed & upstream(file.rows, row.number))
        names = quoted(dict.fromkeys(shortened(file.rows[number].module) for number in above), "or")
        clash = f"row {row.reads[place]} has {level.short}, where {wanted.short} is needed"
        help: list[Fix | str] = ["declare the module that resizes"]
        if fix:
            mended = tuple(old.reading(new.indices) for old, new in zip(file.rows, fix.rows, strict=True))
            help = [fix._replace(rows=mended).with_edits(file), f"or {help[0]}"]
        message = f"{row}: unless {names} changes the size, {clash}"
        yield warning("unknown-module", message, row.spans[f"from#{place}"], *help, row=row.number, notes=notes)


def _likely_keeps_size(file: ModelFile, row: Row) -> bool:
    """An unknown module with one input, of which nothing suggests a stride: its name, a 2, or a join right after it."""
    unknown = file.module(row) is None and not isinstance(row.source, list) and row.number > 0
    before_join = any(map(file.joins, file.rows[row.number + 1 : row.number + 2]))
    return unknown and not before_join and not _RESIZES.search(row.module) and 2 not in row.args


def _same_size(call: RowCall, x: Tensor) -> Tensor:
    call.declared = symbol(f"c{call.row.number}")
    return call.extra_params(x, None, call.declared)


# Top-level keys


def _ignored_keys(file: ModelFile) -> Iterator[Diagnostic]:
    keys, repository = file.keys, file.repository
    for again in keys.root.duplicates:
        message = f"`{shortened(again.text)}` is written again on line {again.span.line}, so this one has no effect"
        yield warning("ignored-key", message, keys.span(again.text))
    # A changed parser may read any key.
    patched = file.signs or any(row.module not in repository.modules for row in file.rows)
    for count, key in enumerate(keys.root.values):
        ignored = _misleading_key(file, key)
        if not ignored and key not in repository.keys and key != "channels" and not patched:
            hint = did_you_mean(key, repository.keys) if count < _MOST_KEYS_TO_SPELL else ""
            ignored = [f"{repository.title} does not read it{hint}"]
        if ignored:
            why, *help = ignored
            yield warning("ignored-key", f"`{shortened(key)}` has no effect: {why}", keys.span(key), *help)


def _misleading_key(file: ModelFile, key: str) -> list[str] | None:
    """Why a key has no effect though it has in another repository, release or kind of model, and then any help."""
    if not file.repository.is_package:
        return [f"{file.repository.title} reads `ch`"] if key == "channels" else None
    if key == "scale":
        help = "put the letter in the name, as in `yolo11l-custom.yaml`, or keep one entry in `scales`"
        return ["the scale comes from the file's name, or else is the first in `scales`", help]
    if key == "ch" and file.classifies:
        return ["only older releases read it", "write `channels`"]
    if key in ("ch", "channels") and not file.classifies:
        help = "training takes them from `channels` in the dataset's file; to check that, use `--set channels=N`"
        return ["this model is built for 3 input channels whatever the file says", help]
    if key in ("depth_multiple", "width_multiple") and file.keys.get("scales"):
        return ["`scales` overrides it"]
    return None


def _missing_keys(file: ModelFile) -> Iterator[Diagnostic]:
    lacking = [key for key in ("depth_multiple", "width_multiple") if key not in file.keys]
    if lacking and not file.repository.is_package:
        message = f"`anchors` marks a file for {file.repository.title}, which also needs {quoted(lacking)}"
        help = f"add {quoted(f'{key}: 1.0' for key in lacking)}, which is how it was checked"
        other = "for the ultralytics package, drop `anchors` here and in the head, which takes only `[nc]` there"
        span = file.keys.span("anchors")
        indent = file.source.line(span.line)[: span.column - 1]
        lines = "".join(f"{key}: 1.0{file.source.newline}{indent}" for key in lacking)
        edits = () if indent.strip() or file.source.text.lstrip().startswith("{") else (TextEdit(span.start, lines),)
        yield warning("missing-key", message, span, Fix(help, edits), other)


# Rows


def _unread_rows(file: ModelFile, checker: RowChecker) -> Iterator[Diagnostic]:
    """Warn of rows that nothing reads. They are often the only sign of an inserted row, so try to renumber."""

    def unread(number: int, *help: Fix | str, notes: Iterable[str] = ()) -> Diagnostic:
        message = f"nothing reads {rows[number]}, so it is computed for nothing and never trained"
        return warning("unused-layer", message, rows[number].span, *help, row=number, notes=notes)

    rows = file.rows
    unused = unused_rows(rows)
    if not unused or any(None in row.reads for row in rows):  # a wrong index may be meant for them
        return
    if (file.signs or file.traces) and any((module := file.module(rows[number])) and module.head for number in unused):
        return  # such a parser may give what every head gives
    from convspec.readers.yolo.fixes.candidates import Candidates

    read = {number for row in rows for number in row.reads}
    first, *others = sorted(unused - read)
    notes = [f"only unused rows read {rows_named(sorted(unused & read))}"] if unused & read else []
    usual = "read it, or delete it and renumber"
    help: list[Fix | str] = [usual]
    candidates = Candidates(lowered(file, file.scales[0], {}), checker.budget)
    fix = checker.first_that_mends(candidates.renumbered(lambda one: not unused_rows(one.rows)))
    if fix and checker.mends(rows, {}):  # if the file has errors, they speak of the indices
        help = [fix.with_edits(file), "or delete it and renumber"]
        notes += [fix.note] if fix.note else []
    yield unread(first, *help, notes=[*notes, *checker.budget.take_notes(found_a_fix=bool(fix))])
    for number in others:
        yield unread(number, usual)


def _stale_comments(file: ModelFile, checker: RowChecker) -> Iterator[Diagnostic]:
    """Warn of row numbers in comments that are out. They show how to mend an index, so only a sound file gets edits."""
    comments = number_comments(file.rows, file.source)
    for moved, group in groupby(comments, lambda comment: comment.row - comment.says):
        if moved:
            first, *others = group
            message = f"the comment says {first.says}, but this is row {first.row}"
            if others:
                message += f"; it is the first of {len(others) + 1} that are out by {abs(moved)}"
            help = "renumber the comments, and see that no index in `from` still follows the old numbers"
            edits = tuple(TextEdit(comment.span, str(comment.row)) for comment in (first, *others))
            fix = Fix(help, edits) if not unused_rows(file.rows) and checker.mends(file.rows, {}) else help
            notes = checker.budget.take_notes(found_a_fix=isinstance(fix, Fix))
            yield warning("stale-comment", message, first.span, fix, row=first.row, notes=notes)
