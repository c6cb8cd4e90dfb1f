"""Keys, scales, arguments and which repository a file is for."""

import random

import pytest

import convspec
from convspec.diagnostics import NetworkError, UsageError
from tests.readers.yolo.models import DETECT, EXAMPLE, OLDER, PYRAMID, UP, check, errors, join, networks, rules, text

SCALES = "scales: {n: [0.5, 0.25, 1024], s: [1, 0.5, 32], l: [1, 1, 512]}"


@pytest.mark.parametrize(
    ("name", "scales"),
    [
        ("yolo11s.yaml", ["s"]),
        ("my-yoloe-v8l-x.yaml", ["l"]),
        ("yolov8seg.yaml", ["s"]),
        ("yolo11s/custom.yaml", ["n", "s", "l"]),
        ("YOLOv8s.yaml", ["n", "s", "l"]),
        ("yolo11_s.yaml", ["n", "s", "l"]),
    ],
)
def test_the_name_selects_the_scale(name, scales):
    assert [network.variant for network in networks(text(*PYRAMID, DETECT, top=SCALES), name)] == scales


def test_an_asked_scale_overrides_the_name_and_must_exist():
    source = text(*PYRAMID, DETECT, top=SCALES)
    assert [network.variant for network in networks(source, "yolo11s.yaml", "l")] == ["l"]
    with pytest.raises(NetworkError, match="selects the scale `x`"):
        networks(source, "yolo11x.yaml")


def test_width_caps_then_rounds_up_and_depth_rounds_to_even():
    source = text("[-1, 1, Conv, [100]]", "[-1, 5, nn.MaxPool2d, [2]]", DETECT, top=SCALES)
    shapes = [n.with_settings({"H": 64}).graph.layers[1].outputs[0].shape[1:3] for n in networks(source)]
    assert shapes == [(32, 16), (16, 2), (104, 2)]


def test_a_letter_in_the_name_counts_without_scales():
    def params(c3k, name):
        return check(*PYRAMID, f"[-1, 1, C3k2, [64, {c3k}]]", DETECT, name=name).graph.params

    assert params(False, "yolo11m.yaml") == params(True, "a.yaml") != params(False, "a.yaml")


@pytest.mark.parametrize(
    "args", ["[0x40, 3, 1, null]", '["64", "(3, 3)", 1, None]', "[6_4, [3, 3], 1, ~, 1, 1, yes]", "[0100, 3]"]
)
def test_spellings_of_the_same_arguments(args):
    report = check(*PYRAMID, f"[-1, 1, Conv, {args}]", DETECT)
    assert not report.diagnostics and report.graph.layers[3].params == 64 * 64 * 9 + 128


@pytest.mark.parametrize(
    ("row", "words", "help"),
    [
        ("-1, 1, Conv, [nc*8]", "`c2` must be a number", "no arithmetic"),
        ("-1, 1, Conv, [64, 3, 1, none]", "`p` must be None", "with a capital"),
        ("-1, 1, Conv, [64, (1, 3)]", "is read as Python", "write `[1, 3]`"),
        ("-1, 1, Conv, [64, 3, 1, None, 1, False]", "`d` must be a whole number", ""),
        ("-1, 1, SCDown, [64, 3]", "takes 3 arguments, `[c2, k, s]`, but gets 2", ""),
        ("[-1, 1], 1, Conv, [64]", "must be one row", "Concat"),
        ("[-1], 1, Conv, [64]", "must be one row", "write `-1`"),
        ("-1, 1, Concat, [1]", "must be a list", "`[-1]`"),
        ("[-1, -1], 2, Concat, [1]", "cannot be stacked", "[[-1, -1], 1, Concat"),
        ("-4, 1, Conv, [64]", "only row 0 can read the image", "read `-1`"),
        ("-1, 1, torch.nn.Identity, []", "write `nn.Identity`", ""),
        ("-1, 1, nn.UpSample, [None, 2]", "did you mean `nn.Upsample`", ""),
        ("-1, 1, nn.Upsample, [2, 2]", "exactly one of", "[None, 2]"),
    ],
)
def test_wrong_rows(row, words, help):
    (found,) = check(*PYRAMID, f"[{row}]", DETECT).diagnostics
    assert (found.severity, found.layer) == ("error", "3")
    assert words in found.message and help in " ".join(found.help)


@pytest.mark.parametrize("head", ["Segment, [nc]", "Detect, [nc, anchors]", "Detect, []", "Pose, [nc, kpt_shape]"])
def test_heads_take_exactly_their_arguments(head):
    assert [found.layer for found in errors(check(*PYRAMID, f"[[2], 1, {head}]"))] == ["3"]


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (text("[-1, 1, Conv]", DETECT), "row 0 has 3 items"),
        (text(PYRAMID[0], "[-1, 1, Conv, 64]", DETECT), "row 1: `args` must be a list"),
        (text(*PYRAMID, DETECT).replace("nc: 3", "nc: '3'"), "not the text `3`"),
        (text("[[], 1, Concat, [1]]", DETECT), "`from` must be"),
        (text(*PYRAMID, DETECT).replace("nc: 3", ""), "needs the top-level key `nc`"),
        (text(*PYRAMID, DETECT, top="scales: {n: [1, 1]}"), "three numbers"),
    ],
)
def test_malformed_files(source, words):
    with pytest.raises(NetworkError, match=words):
        networks(source)


@pytest.mark.parametrize("row", ["SPPF, [64, 5, 101]", f"SPP, [64, {[5] * 101}]"], ids=["counted", "listed"])
def test_inner_blocks_past_the_limit_are_refused(row):
    assert rules(check(*PYRAMID, f"[-1, 1, {row}]", DETECT)) == ["limit-exceeded"]


def test_repeats_past_the_limit_are_refused():
    assert rules(check(*PYRAMID, "[-1, 100000000, C2f, [64]]", DETECT)) == ["limit-exceeded"]


def test_a_head_cannot_be_read():
    assert "row 3 is a head" in errors(check(*PYRAMID, DETECT, "[-1, 1, Conv, [8]]", DETECT))[0].message


def test_arguments_are_never_run(tmp_path):
    code = f"__import__('pathlib').Path({str(tmp_path / 'ran')!r}).touch()"
    for top in (f'activation: "{code}"', OLDER):
        assert errors(check(*PYRAMID, f'[-1, 1, Conv, ["{code}"]]', DETECT, top=top))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("row", "head", "top", "repository"),
    [
        ("C3, [64]", "Detect, [nc]", "", "ultralytics"),
        ("C2f, [64]", "Detect, [nc]", "anchors: 3", "ultralytics"),
        ("C3, [64]", "Detect, [nc, anchors]", OLDER, "yolov5"),
        ("C3, [64]", "Detect, [nc]", OLDER, "yolov5"),
        ("MP, []", "Detect, [nc, anchors]", OLDER, "yolov7"),
        ("MP, []", "Detect, [nc]", OLDER, "yolov9"),
        ("Odd, []", "IDetect, [nc, anchors]", OLDER, "yolov7"),
        ("ADown, [64]", "Detect, [nc, anchors]", OLDER, "yolov5"),
        ("C2f, [64]", "Detect, [nc]", "anchors: 3\nscales: {n: [1, 1, 64]}", "ultralytics"),
    ],
)
def test_which_repository(row, head, top, repository):
    (network,) = networks(text(*PYRAMID, f"[-1, 1, {row}]", f"[[3], 1, {head}]", top=top))
    assert network.file.repository.name == repository


def test_the_setting_overrides_the_repository():
    rows = (*PYRAMID, "[[2], 1, Detect, [nc, anchors]]")
    assert check(*rows, top=OLDER).ok
    assert "takes 1 argument" in errors(check(*rows, top=OLDER, config={"yolo-repository": "ultralytics"}))[0].message
    with pytest.raises(UsageError, match="yolo-repository"):
        check(*rows, config={"yolo-repository": "v5"})


@pytest.mark.parametrize(
    "top", ["ch: 4", "channels: 4", "scale: s", "nc: 5", "end2nd: true", "width_multiple: 2\nscales: {n: [1, 1, 64]}"]
)
def test_keys_with_no_effect(top):
    report = check(*PYRAMID, DETECT, top=top)
    assert rules(report) == ["ignored-key"] and report.graph.inputs["input"].shape[1] == 3


def test_input_channels_that_count():
    assert check(*PYRAMID, "[-1, 1, Classify, [nc]]", top="channels: 1").graph.inputs["input"].shape[1] == 1
    assert check(*PYRAMID, DETECT, channels=5).graph.inputs["input"].shape[1] == 5


def test_damaged_files_get_findings_and_never_a_crash():
    values = ["0", "-1", "-7", "1.5", ".nan", ".inf", "None", "[]", "[[]]", "[1, x]", "{a: 1}", "x y", "True", "99999"]
    values += ["'9**9**9'", "2001-01-01", "9" * 30, "Concat", "Index", "CBLinear", "Classify", "nn.Flatten", "Odd"]
    generator, pieces = random.Random(0), EXAMPLE.read_text().replace("[", "[ ").replace("]", " ]").replace(",", " ,")
    words = pieces.split(" ")
    places = [place for place, word in enumerate(words) if word.strip("-").replace(".", "").isalnum()]
    statuses = set()
    for _ in range(150):
        damaged = list(words)
        damaged[generator.choice(places)] = generator.choice(values)
        try:
            (network,) = networks(" ".join(damaged), scale="n")
        except NetworkError:
            continue
        statuses.add(convspec.check(network.with_settings({"H": 64, "W": 64})).status)
    assert statuses == {"ok", "partial", "error"}


def test_a_pose_head_names_the_key_that_the_file_lacks():
    (found,) = errors(check(*PYRAMID, "[[1, 2], 1, Pose, [nc, kpt_shape]]"))
    assert found.message.endswith("the file needs the top-level key `kpt_shape`")


def test_sizes_blames_the_row_that_only_a_tiny_image_gets_past():
    (network,) = networks(text(*PYRAMID, UP, join(0), UP, join(0), DETECT))
    assert convspec.sizes(network).diagnostics[0].layer == convspec.check(network).diagnostics[0].layer


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("relu", "nn.ReLU()"),
        ("nn.ReLU", "nn.ReLU()"),
        ("nn.LeakyRelu(0.1)", "nn.LeakyReLU(0.1)"),
        ("nn.Swish()", "nn.SiLU()"),
        ("None", "nn.SiLU()"),
    ],
)
def test_an_activation_that_python_cannot_call(written, meant):
    with pytest.raises(NetworkError, match="gives no activation") as raised:
        check(*PYRAMID, DETECT, top=f"activation: {written}")
    assert raised.value.diagnostics[0].help[0].endswith(f"`{meant}`")
    assert not check(*PYRAMID, DETECT, top=f"activation: {meant}").diagnostics


def test_an_activation_that_only_a_patched_parser_has():
    report = check(*PYRAMID, DETECT, top="activation: Mish()")
    assert (report.status, rules(report)) == ("partial", ["unknown-module"])
    assert "`nn.Mish()`" in report.diagnostics[0].help[0]
    assert check(*PYRAMID, DETECT, top="activation: Mish()", config={"modules": {"Mish": "keeps its shape"}}).ok


@pytest.mark.parametrize(
    ("activation", "status"),
    [
        ("nn.PReLU(1, 0.1)", "ok"),
        ("nn.PReLU(init=0.1)", "ok"),
        ("nn.PReLU(16)", "partial"),
        ("nn.MaxPool2d(2)", "partial"),
    ],
)
def test_an_activation_that_may_not_suit_every_map_is_not_passed(activation, status):
    assert check(*PYRAMID, DETECT, top=f"activation: {activation}").status == status
