"""A spec as people type and save it gives the clean form's result, or a message that names the cause."""

import json

import pytest
import yaml

import convspec
from tests.readers.spec.spellings import CLEAN, SPELLINGS
from tests.support.specs import HEAD, errors_of, graph_of, results, shape_of, spec, words_of

# Worked by hand: 8*3*3*3 weights, then ceil((32 - 3)/2) + 1 = 16, then 8*16*16*10 + 10.
PARAMS = 216 + 20490


@pytest.mark.parametrize(("clean", "typed"), SPELLINGS)
def test_another_spelling_gives_the_same_network(clean, typed):
    assert clean in CLEAN
    graph = graph_of(CLEAN.replace(clean, typed))
    assert [node.outputs[0].shape for node in graph.nodes] == [(1, 8, 32, 32), (1, 8, 16, 16), (1, 2048), (1, 10)]
    assert graph.params == PARAMS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_any_encoding_and_line_ending_keeps_values_and_places(tmp_path, encoding, newline):
    path = tmp_path / "net.yaml"
    path.write_text(CLEAN, encoding=encoding, newline=newline)
    assert convspec.load(path).graph.params == PARAMS
    path.write_text(CLEAN.replace("filters: 8", "filters: 0"), encoding=encoding, newline=newline)
    status, [result] = results("check", path)
    assert (status, [(found["line"], found["column"]) for found in result["diagnostics"]]) == (1, [(7, 14)])


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"indent": "\t"}, {"separators": (",", ":"), "sort_keys": True}])
def test_json_is_accepted(style):
    description = "a \U0001f600, a / and a \\ud83d\\ude00"
    network = convspec.loads(json.dumps(yaml.safe_load(CLEAN) | {"description": description}, **style))
    assert network.graph.params == PARAMS
    assert network.parsed.data["description"] == description


def test_an_alias_repeats_a_layer_and_a_merge_changes_it():
    assert shape_of(spec("&c {type: conv2d, filters: 8, kernel: 3}", "*c", "{<<: *c, kernel: 5}")) == [1, 8, 24, 24]


def test_yaml_s_own_surprises_do_not_apply():
    graph = graph_of(
        spec(
            "{name: on, type: conv2d, filters: 010, kernel: 1, padding: 0x3}",
            "{name: no, type: batch_norm, eps: 1e-5}",
            "{name: 1.10, type: add, from: [on, no]}",
        )
    )
    assert [node.path for node in graph.nodes] == ["on", "no", "1.10"]
    assert graph.outputs["1.10"].shape == (1, 10, 32, 38)
    assert graph.nodes[1].layer.eps == 1e-5


def test_names_in_round_brackets_are_a_list():
    assert shape_of(spec("{name: a, type: relu}", "type: concat\n    from: (a, input)")) == [1, 6, 32, 32]


CONV = "{{type: conv2d, filters: 8, {}}}"


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        (spec(CONV.format("kernel: 3, kernel: 5")), (5, 43), "duplicate key `kernel`"),
        (spec(CONV.format("kernel: 3, kernel_size: 5")), (5, 43), "`kernel_size` is `kernel`"),
        (spec("{type: relu}", top="input: [1, 2]"), (3, 1), "duplicate key `input`; it is already set on line 2"),
        (HEAD + "layers:\n\t- {type: relu}\n", (4, 1), "tab"),
        (spec("{type: relu}").replace(": ", ":\xa0", 1), (1, 10), "U+00A0"),
        ("```yaml\n" + spec("{type: relu}") + "```", (1, 1), "Markdown"),
        (spec(CONV.format("kernel:3")), (5, 32), "write `kernel: 3`"),
        (spec("type: conv2d\n    filters:8\n    kernel: 3"), (6, 5), "write `filters: 8`"),
        (spec("{type: relu}").replace("convspec: 1", "convspec:1"), (1, 1), "write `convspec: 1`"),
        (spec(CONV.format("kernel: (3, 3)")), (5, 40), "ends a value at a comma"),
        (spec(CONV.format("kernel: 3,3")), (5, 42), "ends a value at a comma"),
        (spec(CONV.format("kernel: max(1, 3)")), (5, 40), "quote it"),
        (spec(CONV.format("kernel: 2^3")), (5, 40), "write `2**3`"),
        (spec(CONV.format("kernel: 0o10")), (5, 40), "not a decimal number"),
        (spec(CONV.format("kernel: 3.5")), (5, 40), "must be an integer"),
        (spec(CONV.format("kernal: 3")), (5, 32), "unknown key `kernal`; did you mean `kernel`?"),
        (spec(CONV.format("kernel: 3, padding: smae")), (5, 52), "did you mean `same`?"),
        (spec(CONV.format("kernel: 3, padding: ")), (5, 52), "`padding` has no value"),
        (spec("type: upsample\n    size: 1,024"), (6, 11), "write `1024`"),
        (spec("{type: cnov2d}"), (5, 12), "did you mean `conv2d`?"),
        (spec("relu"), (5, 5), "write `{type: relu}`"),
        (spec("conv2d: {filters: 8}"), (5, 5), "write `{type: conv2d, ...}`"),
        (spec(CONV.format("kernel: !!python/name:os.system ''")), (5, 40), "cannot use the tag"),
        (spec(CONV.format("kernel: 3"), head="convspec: 1\ninput: [3, 32, 32]\n"), (5, 5), "batch axis"),
        (spec("{type: relu, expect: [3, 32, 32]}"), (5, 26), "batch axis"),
        (spec("{type: relu}", head="convspec: 1\ninput: [-1, 3]\n"), (2, 9), "such as `N`"),
        (spec("{type: relu}", head="convspec: 1\ninput: image\n"), (2, 8), "needs a shape"),
        (spec("{type: relu}", head="convspec: 1\ninput: [H]\nsizes: {H: 32-64}\n"), (3, 12), "{min: 32, max: 64}"),
        (spec("{type: relu}", head="input: [1, 3]\n"), (1, 1), "add the line `convspec: 1`"),
        (spec("{type: relu}") + "---\na: 1\n", (7, 1), "one YAML document"),
        (
            spec("{type: conv1d, filters: 8, kernel: 3, padding: [1, 2]}", head="convspec: 1\ninput: [1, 3, 9]\n"),
            (5, 52),
            "write `[[1, 2]]`",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_a_slip_gets_one_message_that_names_the_cause(text, place, words):
    (found,) = errors_of(text)
    assert words in words_of(found)
    assert found.span[:2] == place


def test_a_misspelt_key_hides_no_other_missing_key():
    messages = {found.message for found in errors_of(spec("{type: conv2d, kernal: 3}"))}
    assert messages == {"unknown key `kernal`; did you mean `kernel`?", "`conv2d` needs `filters`"}


@pytest.mark.parametrize(
    ("layer", "ranks"),
    [
        ("{type: BatchNorm1d}", [2, 3]),
        ("{type: BatchNorm2d}", [4]),
        ("{type: ZeroPadding2D, padding: 1}", [4]),
        ("{type: GlobalAveragePooling1D}", [3]),
        ("{type: batch_norm}", [2, 3, 4, 5]),
    ],
)
def test_a_frameworks_name_keeps_the_rank_that_it_states(layer, ranks):
    networks = {
        rank: convspec.loads(f"{{convspec: 1, input: {[4] * rank}, layers: [{layer}]}}") for rank in range(2, 6)
    }
    assert [rank for rank, network in networks.items() if convspec.shapes(network).ok] == ranks
