"""Modules with no rule, and the ways to give them one."""

import pytest

import convspec
from convspec.diagnostics import UsageError
from convspec.layers import Layer
from convspec.layers.options import Integer, option
from convspec.layers.registry import builtin_registry
from convspec.readers.yolo.modules import declared
from tests.readers.yolo.models import DETECT, PYRAMID, UP, check, errors, join, networks, plain, rules, text, unit
from tests.support.commands import run

ODD = "[-1, 1, Odd, [64, 3, 2, anything at all]]"


def test_each_name_is_reported_once_and_the_result_is_partial():
    report = check(*PYRAMID, ODD, ODD, "[-1, 1, Conv, [24]]", "[-1, 1, Conv, [40]]", DETECT)
    assert (report.status, rules(report)) == ("partial", ["unknown-module"])
    assert "rows 3 and 4" in report.diagnostics[0].message
    assert {claim.verdict for claim in report.claims} == {"undecided"}
    rows = report.graph.layers
    assert (rows[3].outputs[0].shape, rows[3].params, rows[6].params) == (None, None, unit(24, 40))
    assert report.graph.params is None


@pytest.mark.parametrize(
    "after",
    [
        [join(0)],
        [UP, join(1), UP, join(0)],
        ["[-1, 1, DWConv, [64, 3]]", "[-1, 1, ADown, [64]]"],
        ["[-1, 1, C2PSA, [64]]"],
        ["[-1, 1, Conv, [64, 3, 1, None, 4]]", "[-1, 1, Focus, [64]]"],
        ["[-1, 1, Index, [32, 2]]", "[3, 1, Index, [16, 1]]", join(4)],
        ["[-1, 1, nn.Conv2d, [7, 7, 1]]", "[-1, 1, Bottleneck, [64]]"],
        ["[-1, 1, AIFI, []]", "[-1, 2, Conv, [64]]"],
    ],
)
def test_nothing_is_assumed_of_its_output(after):
    (network,) = networks(text(*PYRAMID, ODD, *after, DETECT))
    assert {work(network).status for work in (convspec.check, convspec.sizes, convspec.verify)} == {"partial"}


@pytest.mark.parametrize(
    ("after", "row"),
    [
        (["[9, 1, Conv, [64]]"], 4),
        (["[-1, 1, Conv, [64, x]]"], 4),
        (["[-1, 1, Conv, [64]]", "[-1, 1, C2PSA, [128]]"], 5),
        (["[-1, 1, Conv, [64, 3, 2]]", join(3)], 5),
        (["[-1, 1, Conv, [64, 2]]", join(3)], 5),
        ([UP, join(1), join(3)], 6),
        (["[[-1, 0, 1], 1, Concat, [1]]"], 4),
    ],
)
def test_what_can_be_checked_still_is(after, row):
    assert [found.layer for found in errors(check(*PYRAMID, ODD, *after, DETECT))] == [str(row)]


@pytest.mark.parametrize("name", ["Odd", "GroupGate"])
def test_an_unknown_module_does_not_hide_a_wrong_index(name):
    def findings(skip):
        return check(*PYRAMID, f"[-1, 1, {name}, [64]]", UP, join(skip), DETECT).diagnostics[1:]

    (found,) = findings(0)
    assert (found.severity, found.layer, found.help[0]) == ("warning", "5", "read `[-1, 1]`")
    assert f"unless `{name}` changes the size, row 0 has stride 8, where stride 16 is needed" in found.message
    assert not findings(1)


@pytest.mark.parametrize("rows", [["DySample, []", "Conv, [64]"], ["Odd, [64, 2]", "Conv, [64]"], ["Odd, []"]])
def test_a_module_that_looks_as_if_it_resizes_is_believed(rows):
    assert rules(check(*PYRAMID, *(f"[-1, 1, {row}]" for row in rows), join(1), DETECT)) == ["unknown-module"]


def test_a_stride_that_is_not_the_images_says_where_it_counts_from():
    (found,) = errors(check(*PYRAMID, ODD, "[-1, 1, Conv, [64, 3, 2]]", join(3), DETECT))
    assert "row 4 (stride 2 from row 3) meets row 3 (stride 1 from row 3)" in found.message


@pytest.mark.parametrize(
    ("rows", "declaration"),
    [
        (["[-1, 1, Gate, []]", DETECT], "keeps its shape"),
        (["[-1, 1, ThinConv, [64, 3, 2]]", DETECT], "like Conv"),
        (["[-1, 3, C2f_Thin, [64, True]]", DETECT], "like C2f"),
        (["[[-1, 2], 1, Fuse, [1]]", DETECT], "like Concat"),
        (["[[1, 2], 1, Head, [nc]]"], "like Detect"),
    ],
)
def test_the_suggested_declaration_suits_the_row(rows, declaration):
    name = rows[0].rpartition(", [")[0].split()[-1]
    assert check(*PYRAMID, *rows).diagnostics[0].help[1].endswith(f'`"{name}" = "{declaration}"`')
    (network,) = networks(text(*PYRAMID, *rows), config={"modules": {name: declaration}})
    assert convspec.check(network).status == "ok"


def test_an_unknown_row_does_not_shrink_the_claim():
    deep = ("[-1, 1, Conv, [64, 3, 2]]", UP, join(2), "[3, 1, Odd, []]", "[[5, 6], 1, Detect, [nc]]")
    assert check(*PYRAMID, *deep).status == "partial"


def test_a_backbone_that_takes_a_number_for_each_output():
    def rows(skip):
        neck = ("[-1, 1, SPPF, [64, 5]] # 5", UP, join(3), UP, f"{join(skip)} # 9")
        return ("[-1, 1, thin_net, []] # 4", *neck, "[[9, 7, 5], 1, Detect, [nc]]")

    (sign,) = check(*rows(2)).diagnostics
    assert sign.rule == "changed-parser" and '`"thin_net" = "takes 5 numbers"`' in sign.help[1]
    assert [found.layer for found in errors(check(*rows(3)))] == ["9"]
    config = {"modules": {"thin_net": "takes 5 numbers"}}
    report = check(*rows(2), config=config)
    assert (report.status, rules(report)) == ("partial", [])
    assert [found.layer for found in errors(check(*rows(3), config=config))] == ["9"]


def test_torchvision_has_its_declared_channels():
    report = check("[-1, 1, TorchVision, [512, resnet18]]", "[-1, 1, Classify, [nc]]")
    assert report.status == "partial" and report.graph.layers[1].params == unit(512, 1280) + plain(1280, 3)


BLOCK = {
    "params": {"c2": "required", "k": 1, "s": 1},
    "layers": [{"type": "conv2d", "filters": "c2", "kernel": "k", "stride": "s", "padding": "k // 2"}],
}


@pytest.mark.parametrize(
    ("declaration", "row", "shape", "params"),
    [
        ("keeps its shape", ODD.replace("at all", ""), (32, 4), None),
        ("like Conv", "[-1, 1, Odd, [48, 3, 2]]", (24, 2), None),
        ("like C2f", "[-1, 3, Odd, [48, 7, wide]]", (24, 4), None),
        ("like Concat", "[[-1, 2], 1, Odd, [1]]", (64, 4), None),
        ("like Concat", "[[-1, 2], 1, Odd, [256, 256]]", (64, 4), None),
        ("like Concat", "[[-1, 2], 1, Odd, [weighted]]", (64, 4), None),
        ("like Concat", "[[-1, 2], 1, Odd, []]", (64, 4), None),
        (BLOCK, "[-1, 1, Odd, [48, 3, 2]]", (24, 2), plain(32, 24, 3)),
    ],
)
def test_declared_modules(declaration, row, shape, params):
    source = text(*PYRAMID, row, DETECT, top="width_multiple: 0.5")
    (network,) = networks(source, config={"modules": {"Odd": declaration}})
    report = convspec.verify(network.with_settings({"H": 128, "W": 128}))
    assert report.ok and report.confirmed_at and not report.diagnostics
    assert (report.graph.layers[3].outputs[0].shape[1:3], report.graph.layers[3].params) == (shape, params)


@pytest.mark.parametrize("declaration", ["like Conv", BLOCK])
def test_a_declared_modules_stride_is_followed(declaration):
    report = check(*PYRAMID, "[-1, 1, Odd, [48, 3, 2]]", join(2), DETECT, config={"modules": {"Odd": declaration}})
    assert "row 3 (stride 64) meets row 2 (stride 32)" in errors(report)[0].message


def test_a_declared_head_and_the_projects_settings(tmp_path):
    path = tmp_path / "model.yaml"
    path.write_text(text(*PYRAMID, "[[1, 2], 1, OddHead, [nc, 256]]"))
    assert [run("check", path)[0], run("check", path, "--strict")[0]] == [0, 1]
    (tmp_path / "pyproject.toml").write_text('[tool.convspec.modules]\nOddHead = "like Detect"\n')
    assert run("check", path, "--strict")[0] == 0


@pytest.mark.parametrize(
    "modules", ["Odd", {"Odd": 3}, {"Odd": "same"}, {"Odd": "like Cnov"}, {"Odd": {"layers": [{"type": "nothing"}]}}]
)
def test_bad_declarations(modules):
    with pytest.raises(UsageError, match="modules"):
        check(*PYRAMID, DETECT, config={"modules": modules})


def test_a_plugins_layer(monkeypatch):
    class Widen(Layer):
        name = "widen"
        times = option(Integer(), "The factor on the channels.")

        def shape(self, need, x):
            return (x[0], x[1] * self.times, *x[2:])

    found = builtin_registry()
    found.register(Widen)
    monkeypatch.setattr(declared, "registry", lambda: found)
    report = check(*PYRAMID, "[-1, 1, Widen, [3]]", DETECT)
    assert report.ok and report.graph.layers[3].outputs[0].shape[1] == 192
