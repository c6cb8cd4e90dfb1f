"""Tells, without running anything, that a file is for a fork: by a parser in its project, or by signs in the file.

Where there is a sign, what the stock parser would refuse is a warning, and goes unchecked. A slip must stay an error,
so a sign is something that forks are known to do and that people seldom type by mistake.
"""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from convspec import limits
from convspec.diagnostics import Span
from convspec.diagnostics.words import shortened
from convspec.graph import Requirement
from convspec.readers.yolo.file import ModelFile
from convspec.readers.yolo.findings import rows_named, warning
from convspec.readers.yolo.keys import classes_key, has_longer_scales
from convspec.readers.yolo.lower import lowered, row_of
from convspec.readers.yolo.modules import declared
from convspec.readers.yolo.rows import Row
from convspec.readers.yolo.toolkit.arguments import Signature
from convspec.readers.yolo.values import is_integer, is_list

PACKAGE, REPOSITORY = "ultralytics.nn.tasks", "models.yolo"
LIBRARIES = {PACKAGE: ("cv2", "torchvision"), REPOSITORY: ("cv2", "torchvision", "pandas", "seaborn")}
"""What the forks of each import. That takes longer than reading a model, so it is done once for all files."""

_KERNELS = (1, 3, 5, 7)
_SMALL_BACKBONE = 6  # rows above the first join, where one of them is a whole backbone


class ProjectParser(NamedTuple):
    """A module that defines `parse_model`."""

    root: Path
    """The folder from which it is imported."""
    module: str

    @property
    def file(self) -> Path:
        return self.root / f"{self.module.replace('.', '/')}.py"


def parsers_around(path: str) -> list[ProjectParser]:
    """The parsers in the folders above the file, the nearest first, and then in and above the working directory."""
    starts = Path(os.path.abspath(path)).parent, Path.cwd()  # noqa: PTH100
    folders = dict.fromkeys(folder for start in starts for folder in _up_to_the_top(start))
    candidates = (ProjectParser(folder, module) for folder in folders for module in (PACKAGE, REPOSITORY))
    return [one for one in candidates if os.path.isfile(one.file) and b"parse_model" in one.file.read_bytes()]  # noqa: PTH113


def installed_parsers() -> list[ProjectParser]:
    """The ultralytics package, which people also patch where it is installed."""
    spec = importlib.util.find_spec("ultralytics")
    return [ProjectParser(Path(spec.origin).parents[1], PACKAGE)] if spec and spec.origin else []


def _up_to_the_top(start: Path) -> list[Path]:
    """A folder and those above it, no further than the top of a Git repository."""
    folders = [start, *start.parents]
    top = next((index for index, folder in enumerate(folders) if os.path.exists(folder / ".git")), len(folders))  # noqa: PTH110
    return folders[: top + 1]


# Signs in the file


def with_signs(file: ModelFile) -> ModelFile:
    """The file as far as it can be read for a changed parser, with a warning for each sign."""
    for step in (_other_keys, _numbered_backbone, second_input, other_arguments):
        file = step(file)
    return file


def _with_sign(
    file: ModelFile, what: str, span: Span, stock: str, row: Row | None = None, declaration: str | None = None
) -> ModelFile:
    """The file with one more warning. `what` says how it is read, and `stock` what the stock parser would do."""
    help = [*file.run_code_help]
    if row and declaration:
        help.append(f'or write `"{shortened(row.module)}" = "{declaration}"` under `[tool.convspec.modules]`')
    sign = warning("changed-parser", what, span, *help, row=row and row.number, notes=[stock])
    return file._replace(signs=(*file.signs, sign))


def _other_keys(file: ModelFile) -> ModelFile:
    keys, stock = file.keys, file.repository.title
    if (key := classes_key(keys)) != "nc":
        what = f"`{shortened(key)}` is taken for `nc`, as only a changed parser would take it"
        file = _with_sign(file, what, keys.span(key), f"{stock} would stop for want of `nc`")
    if file.repository.is_package and has_longer_scales(keys):
        what = "only a changed parser takes more than three numbers for a scale; the first three are read"
        file = _with_sign(
            file, what, keys.span("scales"), f"{stock} would stop, since it takes `[depth, width, max_channels]`"
        )
    return file


def _numbered_backbone(file: ModelFile) -> ModelFile:
    """Allow for one unknown row that is the whole backbone, where the indices count each of its outputs."""
    rows = file.rows
    lacking = max(rows[-1].indices) - (len(rows) - 2)  # a head nearly always reads the row above it
    first_join = next((row.number for row in rows if len(row.indices) > 1), len(rows))
    backbone = next((row for row in rows[:2] if file.module(row) is None), None)
    if backbone is None or not 0 < lacking < 5 or first_join > _SMALL_BACKBONE:
        return file
    what = f"{backbone} is taken to use up {lacking + 1} row numbers, as the backbones of some changed parsers do"
    stock = f"{file.repository.title} would stop at an index, since it gives each row one number"
    file = _with_sign(file, what, backbone.spans["module"], stock, backbone, f"takes {lacking + 1} numbers")
    return file.with_modules({backbone.module: declared.taking_numbers(lacking + 1)})


def second_input(file: ModelFile) -> ModelFile:
    """Allow for a two-stream fork, which begins the backbone again with a negative `from` for the other image."""
    first = file.rows[0]
    for row in file.rows[1:]:
        is_copy = (
            (row.module, row.args) == (first.module, first.args) and is_integer(row.source) and row.indices[0] < -1
        )
        if is_copy and (row.reads == [None] or _names_unknown_modules(file)):
            what = f"{row} repeats row 0, so its `{row.source}` is taken for a changed parser's second input"
            instead = "stop, since only row 0 can read an image" if None in row.reads else f"give it row {row.reads[0]}"
            file = _with_sign(file, what, row.spans["from"], f"{file.repository.title} would {instead}")
            return file.with_rows([row._replace(reads_image=True)])
    return file


def _names_unknown_modules(file: ModelFile) -> bool:
    return any(file.module(row) is None and not file.typo_in(row) for row in file.rows)


def other_arguments(file: ModelFile) -> ModelFile:
    """Count as unknown the rows of a stock module that are written for another module of its name."""
    usual = file.repository.modules
    for name in dict.fromkeys(row.module for row in file.rows if file.module(row) is usual.get(row.module, ())):
        suspects = _suspects(file, [row for row in file.rows if row.module == name])
        if failure := suspects and _first_failure(file, suspects):
            numbers = rows_named([row.number for row in suspects])
            what = f"`{shortened(name)}` ({numbers}) is written for a changed parser, so its output is unknown"
            stock = f"the stock parser would stop at row {row_of(failure.layer)}: {failure.need.message}"
            first = suspects[0]
            file = _with_sign(file, what, first.spans["args"], stock, first, _declaration(file, name))
            file = file.with_rows(row._replace(is_redefined=True) for row in suspects)
    return file


def _declaration(file: ModelFile, name: str) -> str | None:
    """A declaration of the module with which the file has no error."""
    for words in (f"like {name}", "like Conv", "like C2f", declared.KEEPS):
        known = file.with_modules(declared.declared_modules({"modules": {name: words}}, file.repository))
        if lowered(known, file.scales[0], {}).first_failing_row() is None:
            return words
    return None


def _suspects(file: ModelFile, rows: Sequence[Row]) -> list[Row]:
    """Those of one module's rows that may be written for a fork's module of that name."""
    module = file.module(rows[0])
    assert module is not None
    refused = [row for row in rows if _is_refused(row, module.signature)]
    if len(refused) > max(1, len(rows) / 2):  # a slip is in one row, and a changed signature in most
        return list(rows)

    def showing(signs: Iterable[Callable[[ModelFile, Row], bool]]) -> list[Row]:
        return [row for row in rows if any(sign(file, row) for sign in signs)]

    if found := showing([_has_extra_arguments, partial(_is_written_like_conv, names=("RepConv", "Conv2"))]):
        return found
    # These are common slips too, so they count only where something else speaks of a fork.
    found = showing(
        [partial(_is_written_like_conv, names=("nn.Conv2d",)), _has_unscaled_channels, _has_auxiliary_inputs]
    )
    is_fork = found and (file.signs or _names_unknown_modules(file) or parsers_around(file.source.path))
    return found if is_fork else []


def _is_refused(row: Row, signature: Signature) -> bool:
    """Whether the stock module would refuse the arguments. Strings are left aside, since they may be names."""
    given = [pair for pair in zip(signature.parameters, row.args, strict=False) if not isinstance(pair[1], str)]
    is_long = len(row.args) > signature.fewest and not signature.takes(len(row.args))
    return is_long or not all(
        one.type.accepts(value) and one.type.blocks(value) <= limits.YOLO_INNER_BLOCKS for one, value in given
    )


def _has_extra_arguments(file: ModelFile, row: Row) -> bool:
    """Whether it has too many, other than by a known slip: its input's channels first, or anchors for a head."""
    module = file.module(row)
    if module is None or module.signature.takes_more or len(row.args) <= len(module.signature.parameters):
        return False
    has_channels_twice = module.signature.position("c2") == 0 and is_integer(row.args[1], 16)
    return not (has_channels_twice or "anchors" in row.args[len(module.signature.parameters) :] or "." in row.module)


def _is_written_like_conv(file: ModelFile, row: Row, names: Sequence[str]) -> bool:
    """Whether it has a kernel second, where the stock parser supplies no channels and so wants the output's."""
    module = file.module(row)
    is_bare = row.module in names and module is not None and not module.given_channels
    return is_bare and len(row.args) > 1 and is_integer(row.args[0], 16) and row.args[1] in _KERNELS


def _has_unscaled_channels(file: ModelFile, row: Row) -> bool:
    """Whether it has channels that forks scale by the width, and the stock parser does not."""
    groups = next(
        (value for one, value in zip(file.parameters(row), row.args, strict=False) if one.name == "groups"), 1
    )
    is_depthwise = row.module == "nn.ConvTranspose2d" and row.args[:1] == [groups]
    return (row.module == "CBLinear" or is_depthwise) and any(scale.width != 1 for scale in file.scales)


def _has_auxiliary_inputs(file: ModelFile, row: Row) -> bool:
    anchors = file.variables.get("anchors")
    return row.module == "Detect" and is_list(anchors) and len(row.indices) == 2 * len(anchors)


def _first_failure(file: ModelFile, suspects: Sequence[Row]) -> Requirement | None:
    """What is wrong with these rows, or with the channels that the rows which read them get."""
    numbers = {row.number for row in suspects}
    readers = {row.number for row in file.rows if numbers & {*row.reads} and row.module != "Concat"}
    for scale in file.scales:
        for failure in lowered(file, scale, {}).builder.graph.requirements:
            is_index = failure.need.rule == "unknown-name"
            if failure.condition is False and not is_index and row_of(failure.layer) in numbers | readers:
                return failure
    return None
