"""The picture of a network, as SVG, as Mermaid and in a notebook."""

import html
import json
import random
import re
from itertools import pairwise
from xml.etree import ElementTree

import pytest

import convspec
from convspec import limits, readers
from convspec.api.drawing import draw
from convspec.render.pictures import canvas
from tests.support import ROOT
from tests.support.specs import YOLO_WITH_NECK
from tests.support.svg_geometry import SVG, Picture

EXAMPLES = ROOT / "examples"
HOSTILE = [
    '<script>alert("x")</script>',
    "]]> &amp; <!-- #35;",
    '"] --> x["y',
    "%%{init: {}}%% `**a**` $$b$$ _c_ fa:fa-car",
    "tab\tline\nbell\x07\ufffe",
    "卷积网络" * 30,
]


def spec(layers, input=(1, 4, 8, 8), **top):
    return convspec.loads(json.dumps({"convspec": 1, "input": input, "layers": layers, **top}))


def unet(**settings):
    return convspec.load(EXAMPLES / "unet.yaml", settings=settings)


def named_connections(picture):
    names = [words.split()[0] for words in picture.words("layer")]
    return {(names[source], names[target]) for source, target in picture.connections()}


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.stem)
def test_every_example_is_drawn_cleanly(path):
    assert Picture(draw(readers.read(path)[0])).faults() == []


@pytest.mark.parametrize("name", ["unet", "resnet18"])
def test_opened_blocks_show_every_layer_cleanly(name):
    network = convspec.load(EXAMPLES / f"{name}.yaml")
    picture = Picture(draw(network, expand=True))
    assert picture.faults() == []
    wires = {(tensor.name, node.path) for node in network.graph.nodes for tensor in node.inputs}
    assert named_connections(picture) == wires | {(network.graph.nodes[-1].path, "output")}


def test_the_unet_is_folded_with_its_skips_and_shapes():
    picture = Picture(draw(unet()))
    order = ["input", "enc1", "enc2", "enc3", "enc4", "bottom", "dec4", "dec3", "dec2", "dec1", "mask", "output"]
    skips = {(f"enc{level}", f"dec{level}") for level in "1234"}
    assert named_connections(picture) == set(pairwise(order)) | skips
    assert {"unet", "[N, 1024, H//16, W//16]", "from enc2 [N, 128, H//2, W//2]"} <= {t.text for t in picture.texts}
    lanes = [max(x for x, _ in points) for points in sorted(picture.edges) if len(points) > 2]
    assert lanes == sorted(set(lanes), reverse=True)  # nested, so none crosses another


@pytest.mark.parametrize("seed", range(15))
def test_random_wiring_is_drawn_as_written(seed):
    rng = random.Random(seed)
    names, layers, wires = ["input"], [], set()
    for index in range(rng.randint(1, 25)):
        name = f"n{index}" + "x" * rng.choice([0, 0, 0, 60])
        read = {rng.choice(names[-rng.choice([1, 1, 4, 30]) :]) for _ in range(rng.choice([1, 1, 2, 5]))}
        single = rng.choice([{"type": "relu"}, {"type": "conv2d", "filters": 4, "kernel": 1}])
        layers.append({"name": name, "from": sorted(read), **({"type": "add"} if len(read) > 1 else single)})
        wires |= {(source, name) for source in read}
        names.append(name)
    outputs = sorted(set(rng.choices(names[1:], k=2)))
    picture = Picture(draw(spec(layers, outputs=outputs)))
    assert picture.faults() == []
    assert named_connections(picture) == wires | {(name, "output") for name in outputs}


@pytest.mark.parametrize(
    ("extra", "fault"),
    [
        ('<path class="edge" d="M100,0L100,300"/>', "edge through"),
        ('<text x="10" y="14">over the title</text>', "labels overlap"),
        ('<text x="5000" y="14">far out</text>', "cut off"),
    ],
)
def test_the_geometry_check_sees_a_fault(extra, fault):
    spoiled = draw(unet()).replace("</g>\n</svg>", f"{extra}</g></svg>")
    assert {found[0] for found in Picture(spoiled).faults()} == {fault}


def test_depth_opens_that_many_levels():
    picture = Picture(draw(unet(), depth=1))
    assert {("enc4.convs", "dec4.concat"), ("dec4.grow", "dec4.concat")} <= named_connections(picture)
    assert picture.faults() == []


def test_pieces_are_told_apart():
    layers = [
        {"name": "halves", "type": "split", "parts": 2},
        {"name": "a", "type": "relu", "from": "halves.1"},
        {"name": "b", "type": "add", "from": ["a", "halves.0"]},
    ]
    picture = Picture(draw(spec(layers)))
    assert {"halves.1 [1, 2, 8, 8]", "from halves.0 [1, 2, 8, 8]"} <= {text.text for text in picture.texts}
    assert picture.faults() == []
    assert "halves.1 [1, 2, 8, 8]" in {text.text for text in Picture(draw(spec(layers[:2]))).texts}


@pytest.mark.parametrize(("expand", "failing", "cause"), [(False, "dec3", "enc4"), (True, "dec3.concat", "enc4.pool")])
def test_a_failure_is_marked_in_words_with_its_cause(expand, failing, cause):
    network = unet(H=100, W=64)
    picture = Picture(draw(network, expand=expand))
    (fails,), (causes,) = picture.words("failing"), picture.words("cause")
    assert fails.split()[0] == failing
    assert convspec.check(network).diagnostics[0].message in fails
    assert causes.split()[0] == cause
    assert "cause: `enc4.pool` rounds 25 / 2 down to 12" in causes
    assert picture.faults() == []
    assert {(0, 1), (len(picture.boxes) - 2, len(picture.boxes) - 1)} <= picture.connections()
    marked = re.findall(r'\["([\w.]+)<br>.*:::(\w+)', draw(network, "mermaid", expand=expand))
    assert marked == [(cause, "cause"), (failing, "failing")]


def test_a_yolo_file_is_drawn_by_its_rows():
    picture = Picture(draw(convspec.loads(YOLO_WITH_NECK % "nn.Upsample, [None, 2, nearest]", scale="n")))
    assert picture.faults() == []
    assert named_connections(picture) == {*pairwise(["input", *"0123456", "output"]), ("2", "5"), ("3", "6")}
    assert picture.words("layer")[1] == "0 Conv · 3×3, stride 2, padding 1"


def test_a_yolo_row_that_is_to_blame_is_marked():
    picture = Picture(draw(convspec.loads(YOLO_WITH_NECK % "nn.Upsample, [None, 8, nearest]", scale="s")))
    assert [words.split()[0] for words in picture.words("failing") + picture.words("cause")] == ["5", "4"]
    assert "cause: row 4" in picture.words("cause")[0]


def test_an_unknown_module_is_not_drawn_as_keeping_its_shape():
    boxes = Picture(draw(convspec.loads(YOLO_WITH_NECK % "Homemade, [2]", scale="n"))).boxes
    assert all(above.bottom < below.top for above, below in pairwise(boxes))


def test_a_failed_expect_shows_the_real_shape():
    picture = Picture(draw(spec([{"name": "a", "type": "max_pool2d", "kernel": 2, "expect": [1, 4, 5, 5]}])))
    assert picture.words("failing")[0].startswith("a ")
    assert "[1, 4, 4, 4]" in {text.text for text in picture.texts}


def test_a_block_that_fails_before_its_first_layer_stays_wired():
    blocks = {"b": {"params": {"c": "required"}, "layers": [{"type": "conv2d", "filters": "c", "kernel": 1}]}}
    layers = [{"name": "a", "type": "b", "c": "channels / 3"}, {"name": "z", "type": "relu"}]
    picture = Picture(draw(spec(layers, blocks=blocks)))
    assert picture.words("failing")[0].startswith("a ")
    assert named_connections(picture) == {("input", "a"), ("a", "z"), ("z", "output")}


def test_an_error_outside_every_layer_is_shown_under_the_title():
    network = spec([{"type": "relu"}], constants={"c": "5 / 0"})
    assert any(text.text.startswith("error[") for text in Picture(draw(network)).texts)
    assert ":::failing" in draw(network, "mermaid")


def test_the_unet_in_mermaid():
    text = draw(unet(), "mermaid")
    assert text.startswith('---\ntitle: "unet"\n---\nflowchart TD\n')
    assert '  n1 -->|"[N, 64, H, W]"| n9\n' in text
    opened = draw(unet(), "mermaid", expand=True)
    assert len(re.findall("^ +subgraph ", opened, re.M)) == len(re.findall("^ +end$", opened, re.M)) == 26


@pytest.mark.parametrize("name", HOSTILE)
def test_names_stay_text(name):
    network = spec([{"type": "relu"}]).changed(name=name)
    network.graph.nodes[0].path = name  # a model file's names can be anything
    shown = canvas.printable(name)
    picture = Picture(draw(network))
    assert {element.tag.removeprefix(SVG) for element in picture.drawing.iter()} == {"g", "rect", "path", "text"}
    assert picture.root.find(f"{SVG}title").text == shown
    assert shown.replace(" ", "") in picture.words("layer")[1].replace(" ", "")
    assert picture.faults() == []

    _, title, _, _, _, node, *_ = draw(network, "mermaid").splitlines()
    assert json.loads(title.removeprefix("title: ")).replace("\u2060", "") == shown.replace("<", "\uff1c")
    label = re.fullmatch(r'  n1\["((?:[\w ,./()\[\]!%-]|#\d+;)*)<br>relu"\]', node)[1]
    decoded = re.sub(r"#(\d+);", lambda match: chr(int(match[1])), label)
    assert decoded.replace("\u2060", "") == shown
    assert not re.search(r"\$\$|fa:fa-|\\n", decoded)  # Mermaid 11 acts on these after decoding

    table = ElementTree.fromstring(convspec.check(network)._repr_html_().replace("\ufffe", "\ufffd"))
    assert table.find("table/tbody")[1][0].text == shown


def test_a_name_cannot_turn_the_mermaid_chart():
    network = spec([{"type": "relu"}])
    network.graph.nodes[0].path = "direction LR"
    assert '["direction#32;LR<br>' in draw(network, "mermaid")


def test_text_is_legible_in_both_palettes():
    def luminance(colour):
        parts = [int(colour[at : at + 2], 16) / 255 for at in (1, 3, 5)]
        linear = [part / 12.92 if part <= 0.04045 else ((part + 0.055) / 1.055) ** 2.4 for part in parts]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    tints = [canvas.GREY, canvas.BLUE, canvas.GREEN, canvas.PURPLE, canvas.AMBER, canvas.RED]
    fills = [canvas.PAPER, *(tint.fill for tint in tints)]
    pairs = [(ink, fill) for ink in (canvas.INK, canvas.MUTED, canvas.AMBER.line, canvas.RED.line) for fill in fills]
    for ink, fill in [*pairs, *((canvas.INK, heat) for heat in canvas.HEAT)]:
        for both in zip(ink, fill, strict=True):
            darker, lighter = sorted(map(luminance, both))
            assert (lighter + 0.05) / (darker + 0.05) >= 4.5, both  # WCAG 2, level AA
    every = [canvas.INK, canvas.MUTED, *canvas.HEAT, *fills, *(tint.line for tint in tints)]
    assert len({colour.light for colour in every}) == len(every)


def test_every_colour_has_a_dark_form():
    svg = draw(unet(H=100))
    style, drawing = svg.split("</style>")
    assert set(re.findall(r'(?:fill|stroke)="#\w+"', drawing)) <= set(re.findall(r"\[(.*?)\]", style))


def test_too_many_boxes_are_refused(monkeypatch):
    monkeypatch.setattr(limits, "PICTURE_BOXES", 50)
    network = spec([{"type": "relu", "repeat": limits.PICTURE_BOXES}])
    assert len(Picture(draw(network)).boxes) == 3
    with pytest.raises(convspec.NetworkError, match="more than the limit"):
        draw(network, expand=True)


def test_a_notebook_shows_the_picture_and_the_table():
    assert unet()._repr_svg_() == draw(unet())
    table = ElementTree.fromstring(convspec.check(unet(H=32, W=32))._repr_html_()).find("table")
    rows = {row[0].text: [cell.text for cell in row] for row in table.iter("tr")}
    assert rows["mask"][1:3] == ["conv2d", "[N, 2, 32, 32]"]
    assert rows["mask"][4] == str(64 * 2 + 2)
    broken = convspec.check(unet(H=100))
    assert broken.diagnostics[0].message in html.unescape(broken._repr_html_())
