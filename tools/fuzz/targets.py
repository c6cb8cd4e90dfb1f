"""What the fuzzer calls. A target may refuse its input with a `ConvspecError`; any other exception is a find."""

import contextlib
import json

from convspec import checking, readers
from convspec.analysis.report import Report
from convspec.diagnostics import ConvspecError, NetworkError
from convspec.diagnostics.source import Source
from convspec.dims import NotFixed, Undecided, symbol
from convspec.dims.expression import Evaluator, ExpressionError, names_used
from convspec.project.config import DEFAULT
from convspec.project.selection import selected
from convspec.project.suppressions import suppressions_in
from convspec.readers.models import declarations
from convspec.readers.models.finding import models_of
from convspec.readers.python import source as python_source
from convspec.readers.python.dataflow import DataFlow
from convspec.readers.python.steps import steps
from convspec.readers.python.target import Target, named_by
from convspec.readers.pytorch import inputs
from convspec.readers.yolo.modules import repositories
from convspec.render import formats
from convspec.render.terminal import Style
from convspec.solve.write import with_solution
from tests.readers.keras.configs import SMALL_CONFIGS
from tests.readers.models import test_finding
from tests.readers.nnunet import plans
from tests.readers.python import test_script
from tests.readers.yolo import models
from tests.support import ROOT, specs
from tools import record_yolo as record

NAMES = {"H": symbol("H"), "W": symbol("W"), "c": 64, "i": 0, "f": 0.5, "l": [1, [2, 3]], "p": "same", "n": None}


def expressions(data):
    def lookup(name):
        assert name in used
        if name not in NAMES:
            raise ExpressionError(name)
        return NAMES[name]

    text = data.decode(errors="replace")
    with contextlib.suppress(ExpressionError, NotFixed, Undecided):
        used = names_used(text)
        str(Evaluator(lookup, lambda *_: None)(text))


def network(data, name="net.yaml"):
    """Read, check and print a file, as `check` does."""
    source = Source.decode(data, name)
    try:
        reports = selected([checking.check(each) for each in readers.read_text(source)], DEFAULT, complete=True)
    except NetworkError as error:
        reports = [Report(source.path, error.diagnostics, source=source)]
    output = formats.Output(Style(show_info=True), lambda _: {}, lambda _: ())
    for format in formats.FORMATS:
        assert "\x1b" not in formats.render(format, [reports], output)


def yolo(data):
    """Under a name that lets the file use the modules that read text."""
    network(data, "yoloe-world.yaml")


def write(data):
    """Solving changes the unknowns' values, and leaves the rest of the spec as it was."""
    text = data.decode(errors="surrogateescape")
    try:
        (before,) = readers.read_text(Source(data.decode(errors="replace")))
        solution = dict.fromkeys(before.graph.unknowns, 1)
    except (ConvspecError, ValueError):
        return
    if solution:
        try:
            written = with_solution(text, solution).encode(errors="surrogateescape")
        except ConvspecError:
            return
        (after,) = readers.read_text(Source(written.decode(errors="replace")))
        assert after.parsed.data["unknowns"] == before.parsed.data["unknowns"] | solution
        assert after.parsed.spans.keys() <= before.parsed.spans.keys()


def python(data):
    """All that is done with a Python file short of running it."""
    source = Source(data.decode(errors="replace"), "model.py")
    with contextlib.suppress(ConvspecError):
        tree = python_source.parse(source)
        suppressions_in(source)
        dataflow = DataFlow(tree, "", {})
        for step in steps(tree.body, dataflow):
            dataflow.written_by(step)
            dataflow.has_side_effects(step)
        for model in models_of(Target(source.path), source):
            try:
                model.comment and declarations.read(model.comment, source)
            except NetworkError as error:
                assert all(each.span and each.span.line <= len(source.lines) for each in error.diagnostics)


def target(data):
    """A target, a shape and a claim, as the command line gives them."""
    text = data.decode(errors="replace").replace("\0", "")
    with contextlib.suppress(ConvspecError):
        str(named_by(text))
    with contextlib.suppress(ConvspecError):
        inputs.parsed(text)
    with contextlib.suppress(ConvspecError):
        inputs.claims_of(declarations.claims_in(text), ["H", "W"])


def _examples(key):
    paths = [*sorted(ROOT.glob("examples/**/*.yaml")), ROOT / "tests" / "data" / "version_1.yaml"]
    return [text for path in paths if len(text := path.read_text(encoding="utf-8")) < 1500 and key in text]


def _yolo_modules():
    """A model of a few rows for each module. A real file takes ten times as long, and more if it has several scales."""
    for repository in repositories.NAMES:
        for case in record.one_for_each_module(repository):
            top = "\n".join(f"{key}: {value}" for key, value in case["keys"].items() if key != "nc")
            yield models.text(*case["rows"], top=top).replace("'", "")


def _with_unknowns(unknowns):
    return specs.spec("{type: conv2d, filters: 1, kernel: 3, padding: p}", top=f"unknowns:{unknowns}")


_NECK = [*models.PYRAMID, models.UP, models.join(1), models.UP, models.join(0), "[[6, 4, 2], 1, Detect, [nc]]"]
_YOLO_WIRINGS = [
    models.text(*(f"{row}  # {number}" for number, row in enumerate(_NECK))),
    models.text(*_NECK[:3], "[-1, 1, Odd, [64]]", *_NECK[3:]),
    models.text(*_NECK[:2], "[1, 1, CBLinear, [[16, 32]]]", "[[2, 0], 1, CBFuse, [[0]]]", models.DETECT),
]
_BLOCK = """\
convspec: 1
constants: {w: 4, r: [1, 2]}
input: [N, 3, H, 8]
sizes: {H: [4, {min: 8, multiple_of: 2}]}
blocks:
  b:
    params: {c: required, k: 3}
    layers:
      - &a {name: x, type: conv2d, filters: c, kernel: k, padding: same}
      - {<<: *a, name: y, when: c > 1}  # convspec: ignore[gridding]
layers:
  - {name: s, type: b, c: "w * r[i]", repeat: 2}
  - {type: max_pool2d, kernel: 2}
  - {type: upsample, like: s.0.x}
  - {type: concat, from: [s, prev], expect: [N, 16, H, _]}
outputs: [prev]
"""
TARGETS = {"expressions": expressions, "spec": network, "yolo": yolo, "nnunet": network, "write": write}
TARGETS |= {"keras": network, "python": python, "target": target}
SEEDS = {
    "expressions": ["max(H // 2, c) + 1", "2 ** i if i == 0 and not n else l[1][0]", "(H * W - 1) % 3 / 2", "c * f"],
    "spec": [specs.SOUND, specs.PARTIAL, specs.WARNED, _BLOCK, *_examples("convspec: 1")],
    "yolo": [specs.YOLO, *_YOLO_WIRINGS, *_yolo_modules()],
    "nnunet": [
        plans.text(None, a=make(kind=kind), b={"inherits_from": "a", "patch_size": [9, 8], "previous_stage": "a"})
        for make in (plans.current, plans.older)
        for kind in (plans.PLAIN, plans.RESIDUAL)
    ],
    "python": [
        *(f"{test_finding.FULL}{text}" for text in (test_finding.CLASS, "def f(): ...  # convspec: ignore[gridding]")),
        "# convspec: {inputs: {x: [N, 3], t: [N]}, dtype: {t: long}, forward: {a: 1}, expect: [[N], [_]]}\nm = f()",
        *(text for text, _ in test_script.NEEDED.values() if len(text) < 200),
    ],
    "target": ["unet.py:UNet(3, a=[1.5, None])", 'timm:create("x")', "x=Nx3x32*k:int64", "H: {min: 16}", "W: [1, 2]"],
    "keras": [json.dumps(config) for config in SMALL_CONFIGS],
    "write": [
        _with_unknowns(" {p: {min: 0, max: 3}, q: [1, 2]}"),
        _with_unknowns("\n  p: &r {max: 3}  # a note\n  'q': *r\n  s: 2"),
        _with_unknowns("\n  p:  # one\n    min: 0  # two\n    # three\n    max: 3\n  q:\n  - 1\n  - 2"),
        "\ufeff" + _with_unknowns("\n  p: {min: 0,\n    max: 3}").replace("\n", "\r\n"),
        '{"convspec": 1, "unknowns": {"p": {"max": 3}}, "input": [1, 2], "layers": [{"type": "dense", "units": "p"}]}',
    ],
}
