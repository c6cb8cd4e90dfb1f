"""Draw a network, or one layer's grid."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from convspec.analysis.report import Report
from convspec.cli import batch, options
from convspec.cli.destinations import check_destination, saved_to
from convspec.cli.printing import exit_code, print_file, print_findings, print_json
from convspec.diagnostics import NetworkError, UsageError
from convspec.diagnostics.words import listed
from convspec.project.saving import save
from convspec.readers.python.target import named_by
from convspec.render.terminal import remark

_BY_SUFFIX = {".svg": "svg", ".mmd": "mermaid"}
_OF_A_NETWORK = ("expand", "depth", "set", "scale", "strict", "show_info", "claim", "expect", "training", "run_code")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s PATH [-o FILE] [options]\n       %(prog)s --input VALUE --kernel VALUE [-o FILE] [options]"
    parser.epilog = "Without -o, a network is printed as Mermaid and a layer as text, unless --format is svg."
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="the network; or, in its place, the options for one layer")
    add("-o", dest="file", type=Path, metavar="FILE", help="save as .svg or, a network only, as Mermaid in .mmd")
    add("--force", action="store_true", help="overwrite a file that is not one of convspec's pictures")
    opening = parser.add_mutually_exclusive_group()
    opening.add_argument("--expand", action="store_true", help="open all the network's blocks")
    opening.add_argument("--depth", type=int, metavar="N", help="open N levels of blocks")
    add("--padding-mode", metavar="MODE", help="for one layer: zeros (default), reflect, replicate or circular")
    options.add_for_layer(
        parser, "A value is an integer, or one per axis (6x8). With --output, the padding is solved for."
    )
    options.add_for_models(parser, input=False)
    options.add_run_code(parser)
    options.add_for_network(parser, ("text", "json", *_BY_SUFFIX.values()))


def run(args: argparse.Namespace) -> int:
    from convspec.api.drawing import is_picture

    if Path(args.output or "").suffix.lower() in _BY_SUFFIX:
        raise UsageError(f"`--output` is a layer's output size; to save the picture, use `-o {args.output}`")
    if any(Path(path).suffix.lower() in _BY_SUFFIX for path in args.paths):
        raise UsageError("to save the picture, put `-o` before its name")
    if any(map(named_by, args.paths)):  # a model in Python has an input too
        args.shapes, args.input = args.input, []
    one_layer = options.describes_a_layer(args) or args.padding_mode is not None
    if one_layer == bool(args.paths):
        raise UsageError("give either a network's file, or one layer as in `--input 6x6 --kernel 3 --padding 1`")
    format = _picture_format(args) or ("text" if one_layer else "mermaid")
    if args.file:
        check_destination(args.file, map(Path, args.paths), force=args.force, is_own=is_picture)
    else:
        options.refuse(args, "without `-o` nothing is saved, so it", "force")
    return _layer(args, format) if one_layer else _network(args, format)


def _picture_format(args: argparse.Namespace) -> str | None:
    """What the name after `-o`, or else `--format`, asks for."""
    named: str | None = args.format if args.format in _BY_SUFFIX.values() else None
    if args.file is None:
        return named
    format = _BY_SUFFIX.get(args.file.suffix.lower())
    if format is None:
        raise UsageError(f"the name after `-o` must end in .svg or .mmd, which {args.file} does not")
    if named not in (None, format):
        raise UsageError(f"`--format {named}` does not match the name {args.file}")
    return format


def _layer(args: argparse.Namespace, format: str) -> int:
    from convspec.api.drawing import draw_layer

    given, *more = options.layer_keywords(args)
    if more:
        raise UsageError("a picture of one layer takes one `--input`")
    options.refuse(args, "a picture of one layer", *_OF_A_NETWORK)
    picture = None
    try:
        picture = draw_layer(
            format=format, padding_mode="zeros" if args.padding_mode is None else args.padding_mode, **given
        )
        _deliver(args, picture)
    except NetworkError as error:
        remark(f"cannot draw this layer: {error}")
    if args.format == "json":
        print_json(_data(args, picture))
    return int(picture is None)


def _network(args: argparse.Namespace, format: str) -> int:
    from convspec.api.drawing import draw_report
    from convspec.project.config import config_for
    from convspec.render.data import report_data
    from convspec.render.pictures.mermaid import too_large_to_render

    report, picture = _checked(args), None
    if report.network:
        try:
            picture = draw_report(report, format, expand=args.expand, depth=args.depth or 0)
            _deliver(args, picture)
        except NetworkError as error:
            report = report.with_diagnostics(*error.diagnostics)
    if picture and format == "mermaid" and too_large_to_render(picture):
        remark("this is larger than Mermaid 11 renders by default; an .svg can hold more")
    if args.format == "json":
        print_json({"results": [report_data(report) | _data(args, picture)]})
    else:
        print_findings(args, report, sys.stdout if args.file else sys.stderr)  # a printed picture stays fit for a pipe
    return exit_code(args, [report], config_for(report.path))


def _checked(args: argparse.Namespace) -> Report:
    """The report on the file's network. Of several scales, the first that fails is the one to look at."""
    from convspec.checking import check

    if len(args.paths) > 1:
        raise UsageError("`draw` takes one network file")
    reports = batch.one_file(args, args.paths[0], check)
    chosen = next((report for report in reports if report.status == "error"), reports[0])
    if len(reports) > 1 and chosen.model:
        others = listed(each.model for each in reports if each is not chosen)
        remark(f"drawing {chosen.path}:{chosen.model}; the file also has {others}")
    elif len(reports) > 1:
        kind = chosen.variant_kind
        remark(f"drawing {kind} {chosen.variant}; `--{kind}` chooses among {listed(each.variant for each in reports)}")
    return chosen


def _deliver(args: argparse.Namespace, picture: str) -> None:
    if args.file:
        save(args.file, picture.encode())
    if args.format == "json":
        return
    if args.file:
        print(saved_to(args.file))
    else:
        print_file(picture)


def _data(args: argparse.Namespace, picture: str | None) -> dict[str, str | None]:
    if args.file:
        return {"saved_to": str(args.file) if picture else None}
    return {"picture": picture}
