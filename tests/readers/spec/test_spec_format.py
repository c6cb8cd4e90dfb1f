"""What a spec means: names, scopes, blocks, repeats, inputs, outputs and claims."""

import pytest

import convspec
from tests.support import ROOT
from tests.support.specs import errors_of, graph_of, shape_of, spec, words_of

FREE = "convspec: 1\ninput: [N, 3, H, W]\n"
RELU = "{type: relu}"
WIDEN = "blocks: {widen: {params: {c: required, k: 1}, layers: [{name: conv, type: conv2d, filters: c, kernel: k}]}}"
JOIN = "blocks: {join: {inputs: [a, b], layers: [{type: concat, from: [a, b]}]}}"


def paths(text):
    return [node.path for node in graph_of(text).nodes]


def test_a_spec_of_version_1_still_opens():
    report = convspec.check(convspec.load(ROOT / "tests" / "data" / "version_1.yaml"))
    assert report.ok
    assert {name: list(map(str, tensor.shape)) for name, tensor in report.graph.outputs.items()} == {
        "mixed": ["N", "4", "L"],
        "gated": ["N", "8", "L"],
    }
    assert report.graph.params == (2 * 8 * 2 + 8) + 2 * (8 * 8 * 2 + 8) + (8 * 8 + 8)
    assert [n for n in range(50) if n in report.claims[0].members] == [7, 10, 15, 20, 32, 40, 48]


def test_the_version_is_checked_before_all_else():
    (found,) = errors_of("convspec: 2\nnovel: 1\nnovel: 2\n")
    assert "upgrade" in words_of(found)


def test_layers_are_named_by_type_and_index_and_inner_ones_by_path():
    text = spec("{type: ReLU}", "{name: stage, type: widen, c: 4, repeat: 2}", "{type: widen, c: 5}", top=WIDEN)
    assert paths(text) == ["relu_0", "stage.0.conv", "stage.1.conv", "widen_2.conv"]


def test_repeat_counts_from_0_and_from_feeds_the_first_and_name_and_expect_mean_the_last():
    text = spec(
        "{type: max_pool2d, kernel: 2}",
        "{name: s, type: conv2d, from: input, filters: channels + i, kernel: 3, repeat: 3, expect: [1, 6, 26, _]}",
        "{name: out, type: relu, from: s}",
        top="outputs: [s.0, s.1, out]",
    )
    shapes = {name: tensor.shape for name, tensor in graph_of(text).outputs.items()}
    assert shapes == {"s.0": (1, 3, 30, 30), "s.1": (1, 4, 28, 28), "out": (1, 6, 26, 26)}


@pytest.mark.parametrize(
    ("more", "size"),
    [("repeat: 0", 32), ("when: false", 32), ("when: channels == 3", 30), ("repeat: 4, when: i % 2 == 0", 28)],
)
def test_a_layer_that_is_left_out_passes_its_input_on(more, size):
    assert shape_of(spec(f"{{type: conv2d, filters: 3, kernel: 3, {more}}}")) == [1, 3, size, size]


@pytest.mark.parametrize(
    ("top", "layers", "channels"),
    [
        (WIDEN + "\nconstants: {c: 9}", ["{type: widen, c: 4}"], 4),
        (WIDEN + "\nconstants: {c: 9}", ["{type: widen, c: c + 1}"], 10),
        (WIDEN + "\nconstants: {a: b * 2, b: 3}", ["{type: widen, c: a}"], 6),
        (WIDEN + "\nconstants: {channels: 7}", ["{type: widen, c: channels}"], 7),
        (WIDEN + "\nconstants: {widths: [4, 5]}", ['{type: widen, c: "widths[i]", repeat: 2}'], 5),
        (WIDEN, ["{type: widen, c: 5}", "{type: relu}", "{type: concat, from: [widen_0.conv, input]}"], 8),
        (WIDEN.replace("required", "c") + "\nconstants: {c: 9}", ["{type: widen}"], 9),
        (WIDEN.replace("required", "2 * channels + k"), ["{type: widen}"], 7),
        (WIDEN.replace("widen", "dense"), ["{type: dense, c: 4}"], 4),
        (WIDEN.replace("widen", "conv2d"), ["{type: conv2d, c: 4}"], 4),
        (JOIN, ["{type: conv2d, filters: 4, kernel: 1}", "{type: join, from: [input, prev]}"], 7),
        (
            "blocks: {twice: {layers: [{type: relu}, {type: concat, from: [input, prev]}]}}",
            ["{type: conv2d, filters: 4, kernel: 1}", "{type: twice}"],
            8,
        ),
        ("", ["{name: s, type: split, sizes: [1, 2]}", "{type: relu, from: s.1}"], 2),
        ("", ["{name: s, type: split, parts: 1}", "{type: relu, from: s.0}"], 3),
        ("constants: {p: SAME, k: 3x3}", ["{type: conv2d, filters: 2, kernel: k, padding: p}"], 2),
    ],
)
def test_names_mean_the_nearest_declaration(top, layers, channels):
    assert shape_of(spec(*layers, top=top)) == [1, channels, 32, 32]


def test_channels_follows_the_layout():
    text = spec("{type: conv2d, filters: 2 * channels, kernel: 1}", head="convspec: 1\ninput: [1, 8, 8, 5]\n")
    assert shape_of(text) == [1, 16, 8, 5]
    assert shape_of(text + "layout: channels_last") == shape_of(text + "framework: keras") == [1, 8, 8, 10]


@pytest.mark.parametrize(
    ("top", "layers", "rule", "words"),
    [
        ("", ["{type: dense, units: width}"], "unknown-name", "unknown name `width`"),
        ("", ["{type: dense, units: 1 if true else width}"], "unknown-name", "unknown name `width`"),
        ("", ["{type: dense, units: i}"], "unknown-name", "only on a layer with `repeat`"),
        ("blocks: {b: {layers: [{type: dense, units: i}]}}", ["{type: b, repeat: 2}"], "unknown-name", "`i`"),
        ("blocks: {unused: {layers: [{type: dense, units: n}]}}", [RELU], "unknown-name", "`n`"),
        (
            "blocks: {a: {params: {n: 1}, layers: [{type: b}]}, b: {layers: [{type: dense, units: n}]}}",
            ["{type: a}"],
            "unknown-name",
            "`n`",
        ),
        (
            "blocks: {b: {layers: [{type: relu, from: outer}]}}",
            ["{name: outer, type: relu}", "{type: b}"],
            "unknown-name",
            "a block sees only its own layers",
        ),
        ("", ["{type: relu, from: b}", "{name: b, type: relu}"], "unknown-name", "does not come before"),
        ("", ["{name: s, type: relu, repeat: 2}", "{type: relu, from: s.2}"], "unknown-name", "`s.2`"),
        ("", ["{name: a, type: relu}", "{name: a, type: relu}"], "schema", "already taken"),
        ("", ["{type: add}"], "schema", "takes at least 2 inputs, but gets 1"),
        ("", ["{type: relu, from: [input, input]}"], "schema", "takes 1 input, but gets 2"),
        ("", ["{name: relu_1, type: relu}", RELU], "schema", "this unnamed layer"),
        ("", ["{name: s, type: split, parts: 3}", RELU], "schema", "`s.0` or `s.1`"),
        ("outputs: [nowhere]", [RELU], "unknown-name", "`nowhere`"),
        ("constants: {a: b, b: a}", [RELU], "unknown-name", "in terms of itself"),
        ("constants: {none: 1}", [RELU], "schema", "cannot be a name"),
        ("constants: {p: 1}\nunknowns: {p: {max: 3}}", [RELU], "schema", "both"),
        ("unknowns: {p: {min: 0}}", [RELU], "schema", "needs a `max`"),
        ("inputs: {a: [1, 2]}", [RELU], "schema", "exactly one of"),
        ("sizes: {H: 3}", [RELU], "unknown-name", "not a free size"),
        (WIDEN, ["{type: widen}"], "schema", "needs `c`"),
        (WIDEN, ["{type: widen, c: 1, kk: 1}"], "schema", "did you mean `k`?"),
        (JOIN, ["{type: join}"], "schema", "takes 2 inputs"),
        (JOIN.replace("[a, b], l", "[a, b, a], l"), [RELU], "schema", "different names"),
        ("", ["{type: dense, units: 7 / 2}"], "not-divisible", "not exact"),
        ("", ["{type: relu, expect: [1, 3, 32, 31]}"], "shape-mismatch", "expected"),
    ],
)
def test_a_wrong_reference_is_one_error(top, layers, rule, words):
    (found,) = errors_of(spec(*layers, top=top))
    assert (found.rule, words in words_of(found)) == (rule, True), found


def test_independent_faults_are_all_reported_in_order():
    found = errors_of(spec("{type: dense, unit: 1}", "{type: rleu}", "{type: dense, units: 0}"))
    assert [each.span.line for each in found] == [5, 6, 7]


def test_several_inputs_share_named_sizes_and_need_a_from():
    head = "convspec: 1\ninputs: {a: [N, 3, H], b: [N, 4, H]}\n"
    assert shape_of(spec("{type: concat, from: [a, b]}", head=head)) == ["N", 7, "H"]
    assert "`a` or `b`" in errors_of(spec(RELU, head=head))[0].message


def test_an_unnamed_size_is_called_after_its_input_and_axis():
    text = spec(RELU, head="convspec: 1\ninput: [null, 3, None, null]\n", top="sizes: {input_2: {min: 4}}")
    assert shape_of(text) == ["input_0", 3, "input_2", "input_3"]
    assert shape_of(text, input_2=9)[2] == 9


def test_a_setting_fixes_a_size_whatever_is_claimed_or_replaces_it_or_overrides_a_constant():
    text = spec("{type: conv2d, filters: c, kernel: 1}", head=FREE, top="constants: {c: 2}\nsizes: {H: 8}")
    assert shape_of(text, H=5, c=7) == ["N", 7, 5, "W"]
    assert shape_of(text, W="H") == ["N", 2, "H", "H"]


@pytest.mark.parametrize(
    ("claim", "members"),
    [
        ("7", [7]),
        ("{max: 3}", [1, 2, 3]),
        ("{min: 27}", [27, 28, 29]),
        ("{min: 5, step: 10}", [5, 15, 25]),
        ("{min: 5, multiple_of: 10}", [10, 20]),
        ("{step: 10, max: 20}", [1, 11]),
        ("[3, {min: 2 * c, max: 9}]", [3, 8, 9]),
        ("some", [2, 6]),
    ],
)
def test_a_claim_has_these_members(claim, members):
    graph = graph_of(spec(RELU, head=FREE, top=f"constants: {{c: 4, some: [2, 6]}}\nsizes: {{H: {claim}}}"))
    assert [n for n in range(30) if n in graph.claims["H"].members] == members


@pytest.mark.parametrize("claim", ["0", "1 - 1", "{min: 5, max: 4}", "{step: 2, multiple_of: 2}", "{minimum: 2}", "[]"])
def test_a_malformed_claim_is_refused(claim):
    assert [found.rule for found in errors_of(spec(RELU, head=FREE, top=f"sizes: {{H: {claim}}}"))] == ["schema"]


def test_an_exact_division_of_a_free_size_is_a_requirement():
    text = spec("{type: upsample, size: H / 4}", head=FREE, top="sizes: {H: {multiple_of: 2}}")
    assert [(found.rule, found.counterexample["H"]) for found in errors_of(text)] == [("not-divisible", 2)]
    assert not errors_of(text.replace("of: 2", "of: 8"))


def test_an_open_unknown_makes_the_result_partial_and_a_solved_one_is_a_constant():
    text = spec("{type: conv2d, filters: 1, kernel: 3, padding: p}", top="unknowns: {p: {min: 0, max: 3}}")
    report = convspec.check(convspec.loads(text))
    assert report.status == "partial"
    assert "solve" in report.unchecked[0]
    assert shape_of(text.replace("{min: 0, max: 3}", "1")) == [1, 1, 32, 32]


def test_a_slice_of_a_vector_takes_its_only_axis():
    network = convspec.loads("{convspec: 1, input: [5], layers: [{type: slice, stop: 2}]}")
    assert convspec.run(network, [1, 2, 3, 4, 5])["slice_0"].tolist() == [1, 2]


def test_a_layer_that_is_left_out_needs_neither_its_other_inputs_nor_its_expect():
    text = spec(
        "{name: halves, type: split, parts: 2, axis: 2, when: aux}",
        "{type: multiply, from: [halves.0, halves.1], when: aux, expect: [1, 3, 16, 32]}",
        top="constants: {aux: true}",
    )
    assert shape_of(text) == [1, 3, 16, 32]
    assert shape_of(text, aux="false") == [1, 3, 32, 32]


def test_none_is_a_value_for_a_blocks_parameter():
    top = "blocks: {b: {params: {s: 2}, layers: [{type: conv2d, filters: 1, kernel: 1, stride: s}]}}"
    assert shape_of(spec("{type: b}", top=top)) == [1, 1, 16, 16]
    assert shape_of(spec("{type: b, s: none}", top=top)) == [1, 1, 32, 32]


def test_none_in_a_condition_is_the_same_none():
    top = "blocks: {b: {params: {k: 3}, layers: [{type: max_pool2d, kernel: k, when: k != none}]}}"
    assert shape_of(spec("{type: b}", top=top)) == [1, 3, 10, 10]
    assert shape_of(spec("{type: b, k: none}", top=top)) == [1, 3, 32, 32]


def test_a_named_list_is_not_misread_as_pytorchs_amounts():
    text = spec("{type: ZeroPad2d, padding: p}", top="constants: {p: 1}")
    assert shape_of(text) == [1, 3, 34, 34]
    assert [found.rule for found in errors_of(text.replace("p: 1", "p: [1, 2]"))] == ["schema"]


def test_a_size_can_be_set_to_a_constant():
    text = spec("{type: relu}", head="convspec: 1\ninput: [1, H]\n", top="constants: {side: 4}")
    assert shape_of(text, H="2 * side") == [1, 8]


@pytest.mark.parametrize(("claimed", "status"), [("N", "partial"), ("H", "error")])
def test_a_condition_on_a_free_size_is_an_error_only_under_its_own_claim(claimed, status):
    text = spec("{type: relu, when: H > 3}", head="convspec: 1\ninput: [N, H]\n", top=f"sizes: {{{claimed}: 4}}")
    assert convspec.check(convspec.loads(text)).status == status


@pytest.mark.parametrize(
    ("layers", "words"),
    [
        (["{type: add, from: [input, input], repeat: 2}"], "a copy gets only the output of the one before"),
        (["{type: reduce, op: sum, axes: [0, 1, 2, 3]}", "{type: dense, units: channels}"], "a single number"),
    ],
)
def test_a_layer_that_cannot_get_what_it_needs_says_why(layers, words):
    (found,) = errors_of(spec(*layers))
    assert words in found.message
