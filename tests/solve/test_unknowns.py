"""Solving a spec's unknowns, and writing the solution back."""

import itertools
import json
import random

import pytest

import convspec
from convspec import limits
from tests.support.commands import run
from tests.support.networks import conv, length_after, random_branching, spec

TWENTY = {f"p{index}": {"min": 0, "max": 9} for index in range(20)}
LARGE = {"H": {"min": 64, "multiple_of": 16}}


def filled(layers, values):
    return [
        {key: values.get(value, value) if isinstance(value, str) else value for key, value in layer.items()}
        for layer in layers
    ]


@pytest.mark.parametrize("seed", range(4))
def test_every_solution_and_the_best_match_brute_force(seed):
    rng = random.Random(seed)
    solvable = 0
    for _ in range(8):
        layers = random_branching(rng)
        convs = [layer for layer in layers if layer["type"] == "conv1d"]
        names = [f"p{index}" for index in range(min(3, len(convs)))]
        for name, layer in zip(names, rng.sample(convs, len(names)), strict=True):
            layer["padding"] = name
        choices = [dict(zip(names, values, strict=True)) for values in itertools.product(range(4), repeat=len(names))]
        want = [c for c in choices if all(length_after(filled(layers, c), n) for n in range(216, 1500, 108))]
        unknowns = {name: {"min": 0, "max": 3} for name in names}
        network = spec(layers, sizes={"H": {"min": 216, "step": 108}}, unknowns=unknowns)
        every = convspec.solve_unknowns(network, every=True).solutions
        assert sorted(tuple(s.values()) for s in every) == sorted(tuple(c.values()) for c in want), layers
        assert convspec.solve_unknowns(network).solutions == every[:1]
        if want:
            solvable += 1
            assert sum(every[0].values()) == min(sum(c.values()) for c in want)
    assert solvable


@pytest.mark.parametrize(
    ("paddings", "shift", "divisor", "solvable"),
    [((0, 2), 2, 4, True), ((1, 0), -4, 6, True), ((2, 1), 1, 2, True), ((1, 1), 2, 6, True), ((0, 0), 2, 2, False)],
)
def test_the_best_kernels_and_strides_for_every_size_match_brute_force(paddings, shift, divisor, solvable):
    ranges = {"s1": range(1, 4), "k0": range(1, 6), "k1": range(1, 6), "s0": range(1, 4)}  # not in the layers' order
    choices = [dict(zip(ranges, values, strict=True)) for values in itertools.product(*ranges.values())]
    layers = [conv(f"k{i}", name=f"c{i}", stride=f"s{i}", padding=paddings[i]) for i in range(2)]
    sizes = range(20, 70)
    want = [c for c in choices if all(length_after(filled(layers, c), n) == (n + shift) // divisor for n in sizes)]
    assert bool(want) == solvable
    layers[-1]["expect"] = [1, 2, f"(H + {shift}) // {divisor}"]
    unknowns = {name: {"max": values[-1]} for name, values in ranges.items()}
    solutions = convspec.solve_unknowns(spec(layers, sizes={"H": {"min": 20}}, unknowns=unknowns)).solutions
    assert all(found in want for found in solutions)
    assert [sum(found.values()) for found in solutions] == sorted(sum(c.values()) for c in want)[:1]


def test_twenty_paddings_along_a_chain_spread_evenly():
    layers = [conv(7, padding=name) for name in TWENTY]
    layers[-1]["expect"] = [1, 2, "H"]
    report = convspec.solve_unknowns(spec(layers, sizes=LARGE, unknowns=TWENTY))
    assert report.solutions == (dict.fromkeys(TWENTY, 3),)
    assert report.confirmed_at


def test_twenty_residual_blocks_are_solved_one_by_one():
    layers = [{"name": "b0", "type": "identity"}]
    for index, name in enumerate(TWENTY):
        merge = {"name": f"b{index + 1}", "type": "add", "from": ["prev", f"b{index}"]}
        layers += [conv(1 + 2 * (index % 7), padding=name), merge]
    solutions = convspec.solve_unknowns(spec(layers, unknowns=TWENTY), every=True).solutions
    assert solutions == ({name: index % 7 for index, name in enumerate(TWENTY)},)


def test_too_many_solutions_to_list_are_refused():
    report = convspec.solve_unknowns(spec([conv(1, padding=name) for name in TWENTY], unknowns=TWENTY), every=True)
    assert [found.rule for found in report.diagnostics] == ["limit-exceeded"]


def test_the_odd_pixel_goes_after():
    unknowns = {"a": {"min": 0, "max": 5}, "b": {"min": 0, "max": 5}}
    layers = [conv(4, padding=[["a", "b"]], expect=[1, 2, "H"])]
    solutions = convspec.solve_unknowns(spec(layers, sizes=LARGE, unknowns=unknowns), every=True).solutions
    assert [(s["a"], s["b"]) for s in solutions] == [(1, 2), (2, 1), (0, 3), (3, 0)]


@pytest.mark.parametrize(
    ("layers", "most", "want"),
    [
        ([conv(3, stride="x", padding=1, expect=[1, 2, 8])], 9, [4]),
        ([conv(3, dilation="x", expect=[1, 2, 22])], 9, [5]),
        ([{"type": "crop", "cropping": "x", "expect": [1, 2, 20]}], 99, [6]),
        ([conv(1, filters="x"), {"type": "add", "from": ["input", "prev"]}], 4096, [2]),
        ([conv(5), {"type": "flatten"}, {"type": "dense", "units": 1, "in_features": "x"}], 10**9, [56]),
        ([conv(3, repeat="x", expect=[1, 2, 26])], 9, [3]),
    ],
)
def test_each_kind_of_unknown(layers, most, want):
    report = convspec.solve_unknowns(spec(layers, [1, 2, 32], unknowns={"x": {"max": most}}), every=True)
    assert [solution["x"] for solution in report.solutions] == want


def test_no_solution_says_which_sizes_clash():
    up = {"type": "conv_transpose1d", "filters": 2, "kernel": 3, "stride": 2, "padding": 1, "output_padding": "q"}
    layers = [conv(3, name="down", stride=2, padding=1), up | {"expect": [1, 2, "H"]}]
    report = convspec.solve_unknowns(spec(layers, sizes={"H": [23, 24]}, unknowns={"q": {"min": 0, "max": 1}}))
    assert (report.status, report.solutions, report.diagnostics[0].rule) == ("error", (), "unsolvable")
    assert (
        "23 and 24 both shrink to 12 at `down`, so no single output_padding restores both"
        in report.diagnostics[0].message
    )


def test_a_mismatch_of_parity_is_unsolvable():
    layers = [conv(2, padding="p", expect=[1, 2, "H"])]
    report = convspec.solve_unknowns(spec(layers, unknowns={"p": {"min": 0, "max": 3}}))
    assert [found.rule for found in report.diagnostics] == ["unsolvable"]


def test_solving_takes_the_same_least_batch_as_checking():
    rest_of_batch = {"type": "slice", "axis": 0, "start": 1}
    layers = [
        conv(3, name="c", filters=1, padding="p"),
        rest_of_batch,
        {"type": "reshape", "from": "c", "shape": [-1, 2]},
    ]
    network = spec(layers, ["N", 1, "H"], sizes={"H": {"min": 8}}, unknowns={"p": {"min": 0, "max": 2}})
    assert convspec.solve_unknowns(network).solutions == ({"p": 0},)


def test_other_commands_point_to_solve():
    network = spec([conv(3, padding="p")], unknowns={"p": {"min": 0, "max": 3}})
    for command in (convspec.check, convspec.verify, convspec.shapes, convspec.sizes):
        assert command(network).status == "partial"
        assert "convspec solve" in command(network).unchecked[0]


REST = "input: [1, 1, 8]\nlayers:  # é\n  - {type: conv1d, filters: 1, kernel: 3, padding: p, expect: [1, 1, 8]}\n"
WRITES = [
    ("unknowns:\n  p: {min: 0, max: 3}   # why\n", "unknowns:\n  p: 1   # why\n"),
    ("unknowns: {p: [0, 1], q: {max: 2}}\n", "unknowns: {p: 1, q: 1}\n"),
    ("unknowns:\n  p:\n    min: 0\n    max: 3\n\n# next\n", "unknowns:\n  p: 1\n\n# next\n"),
    ("unknowns:\n  p:  # a\n    min: 0  # b\n    max: 3  # c\n", "unknowns:\n  p: 1  # a\n    # b\n    # c\n"),
    ("unknowns:\n  'p': &r {min: 0, max: 3}\n  q: *r\n", "unknowns:\n  'p': 1\n  q: 0\n"),
    ("unknowns:\n  p:\n  - 0\n  - 1\n  q: 7\n", "unknowns:\n  p: 1\n  q: 7\n"),
]


@pytest.mark.parametrize(("before", "after"), WRITES)
@pytest.mark.parametrize(
    ("encoding", "mark", "line_end"),
    [("utf-8", "", "\n"), ("utf-8", "\ufeff", "\r\n"), ("utf-16-be", "\ufeff", "\r\n"), ("cp1252", "", "\n")],
)
def test_write_changes_only_the_ranges(tmp_path, before, after, encoding, mark, line_end):
    def saved(unknowns):
        return f"{mark}convspec: 1  # é\n{unknowns}{REST}".replace("\n", line_end).encode(encoding)

    path = tmp_path / "net.yaml"
    path.write_bytes(saved(before))
    path.chmod(0o640)
    assert run("solve", path, "--write")[0] == 0
    assert path.read_bytes() == saved(after)
    assert path.stat().st_mode & 0o777 == 0o640
    assert list(tmp_path.iterdir()) == [path]
    assert run("check", path)[0] == 0


def test_write_keeps_a_link_and_a_json_file(tmp_path):
    layers = [conv(3, padding="p", expect=[1, 2, 8])]
    document = {"convspec": 1, "unknowns": {"p": {"min": 0, "max": 3}}, "input": [1, 2, 8], "layers": layers}
    (tmp_path / "net.json").write_text(json.dumps(document, indent=2))
    (tmp_path / "link.json").symlink_to("net.json")
    run("solve", tmp_path / "link.json", "--write")
    assert (tmp_path / "link.json").is_symlink()
    assert (tmp_path / "net.json").read_text() == json.dumps(document | {"unknowns": {"p": 1}}, indent=2)


@pytest.mark.parametrize(
    ("unknowns", "options"),
    [
        ("unknowns: {p: {min: 2, max: 3}}\n", []),
        ("unknowns: {p: &r {min: 1, max: 3}}\nsizes: {N: *r}\n", []),
        ("unknowns: {p: {min: 0, max: 3}}\nconstants: {k: 3}\n", ["--set", "k=5"]),
    ],
)
def test_write_leaves_the_file_alone_unless_the_result_is_right(tmp_path, unknowns, options):
    rest = REST.replace("[1, 1, 8]", "[N, 1, 8]").replace("kernel: 3", "kernel: k" if options else "kernel: 3")
    path = tmp_path / "net.yaml"
    path.write_text(text := f"convspec: 1\n{unknowns}{rest}")
    assert run("solve", path, "--write", *options)[0] != 0
    assert path.read_text() == text


def test_a_solution_just_outside_a_range_is_named():
    report = convspec.solve_unknowns(spec([conv(1, padding="p", expect=[1, 2, "H"])], unknowns={"p": {"max": 3}}))
    assert "it works with p=0" in report.diagnostics[0].help[0]


def causal_pair(most, **options):
    layers = [conv(3, padding=[["p", "q"]], expect=[1, 2, "H"], **options)]
    return spec(layers, causal=True, unknowns={"p": {"min": 0, "max": most}, "q": {"min": 0, "max": 40}})


@pytest.mark.parametrize("every", [False, True])
def test_a_causal_network_is_padded_only_before(every):
    assert convspec.solve_unknowns(causal_pair(3), every=every).solutions == ({"p": 2, "q": 0},)


@pytest.mark.parametrize("network", [causal_pair(1), causal_pair(3, padding_mode="circular")])
def test_shapes_that_fit_only_by_looking_ahead_are_no_solution(network):
    report = convspec.solve_unknowns(network)
    (found,) = report.diagnostics
    assert (report.solutions, found.rule) == ((), "unsolvable")
    assert found.notes[0].startswith("the shapes fit with p=1, q=1, but the network is not causal")


def test_with_nothing_left_to_solve_a_false_causal_claim_is_still_an_error():
    report = convspec.solve_unknowns(causal_pair(3).with_settings({"p": 1, "q": 1}))
    assert (report.solutions, report.diagnostics[0].rule) == ((), "not-causal")


def test_a_causal_claim_that_cannot_be_decided_leaves_the_unknowns_undecided():
    layers = [conv(3, padding=[["p", 0]]), {"type": "opaque", "shape": [1, 2, "H"]}]
    report = convspec.solve_unknowns(spec(layers, causal=True, unknowns={"p": {"max": 2}}))
    assert (report.solutions, report.diagnostics[0].rule) == ((), "undecided")


def test_causal_solutions_across_strides_are_those_that_check_accepts():
    up = {"type": "conv_transpose1d", "filters": 2, "kernel": 4, "stride": 2, "padding": [["c", 0]]}
    layers = [conv(3, stride=2, padding=[["a", 0]]), conv(2, padding=[["b", 0]]), up]
    network = spec(layers, causal=True, unknowns={name: {"min": 0, "max": 4} for name in "abc"})
    # In input positions the layers look ahead by 2 - a, 2*(1 - b) and c.
    want = [(a, b, c) for a, b, c in itertools.product(range(5), repeat=3) if 2 - a + 2 * (1 - b) + c <= 0]
    assert sorted(tuple(found.values()) for found in convspec.solve_unknowns(network, every=True).solutions) == want


@pytest.mark.parametrize("residual", [False, True])
def test_a_wavenet_with_an_unknown_pair_in_each_layer(residual):
    layers, want = [], {}
    for index in range(10):
        want |= {f"p{index}": 2**index, f"q{index}": 0}
        before = layers[-1]["name"] if layers else "input"
        layers.append(conv(2, name=f"c{index}", dilation=2**index, padding=[[f"p{index}", f"q{index}"]]))
        if residual:
            layers.append({"name": f"sum{index}", "type": "add", "from": [before, f"c{index}"]})
        else:
            layers[-1]["expect"] = [1, 2, "H"]
    network = spec(layers, causal=True, unknowns={name: {"min": 0, "max": 512} for name in want})
    assert convspec.solve_unknowns(network).solutions == (want,)


def test_padding_comes_first_even_where_it_is_zero_at_the_least_values():
    # j is 11 - 2*k, so k=5 leaves the least j, but it is the first kernel that pads.
    layers = [conv("k", padding="(k - 1)//4"), conv(1, filters="j", expect=[1, "11 - 2*k", "_"])]
    network = spec(layers, unknowns={"k": {"max": 5}, "j": {"max": 9}})
    assert convspec.solve_unknowns(network).solutions == ({"k": 4, "j": 3},)


def test_a_short_input_is_causal_however_wide_the_ranges_are():
    """With one step of input there is no future to see."""
    for most in (4, 100):
        network = convspec.loads(
            f"convspec: 1\ncausal: true\nunknowns: {{p: {{min: 0, max: {most}}}}}\ninput: [1, 1, 1]\n"
            "layers: [{type: conv1d, filters: 1, kernel: 3, padding: [[0, p]], expect: [1, 1, 1]}]"
        )
        assert convspec.solve_unknowns(network).solutions == ({"p": 2},)


def test_a_short_time_axis_counts_though_the_width_is_free():
    """The second tap reads only padding."""
    layer = conv([2, 1], rank=2, dilation=[4, 1], padding=[[0, "p"], [0, 0]], expect=[1, 2, 4, "_"])
    network = spec([layer], [1, 2, 4, "W"], causal=True, unknowns={"p": {"min": 0, "max": 100}})
    assert convspec.solve_unknowns(network).solutions == ({"p": 4},)


def test_solutions_for_a_short_input_are_listed_or_said_to_be_left_out():
    def solved(**expect):
        layer = conv(2, dilation=4, padding=[["p", "q"]], **expect)
        unknowns = {name: {"min": 0, "max": 8} for name in "pq"}
        return convspec.solve_unknowns(spec([layer], [1, 2, 4], causal=True, unknowns=unknowns), every=True)

    # Output t reads t - p and t + 4 - p. At p=0 the second is always padding.
    few = solved(expect=[1, 2, 4])
    assert (few.solutions, few.status) == (({"p": 0, "q": 4}, {"p": 4, "q": 0}), "ok")
    many = solved()
    assert many.status == "partial" and "because the input is short" in many.unchecked[0]


def test_a_solution_that_may_be_causal_is_named():
    """At p=0 the second tap reads only padding, but the input is too long to try every position."""
    length = 300_000
    layer = conv(2, dilation=length, padding=[[f"{length}*p", f"{length}*(1 - p)"]])
    report = convspec.solve_unknowns(spec([layer], [1, 2, length], causal=True, unknowns={"p": {"min": 0, "max": 1}}))
    assert report.solutions == ({"p": 1},) and report.unchecked == ("it is undecided whether p=0 is causal too",)


def test_a_padding_that_depends_on_two_unknowns_is_priced_whole(monkeypatch):
    """3*k + d is 10 with a padding of 2 at k=3, and with one of 4 at k=2."""
    layers = [conv("k", dilation="d", padding=[["(k - 1)*d", 0]]), conv(1, filters="3*k + d", expect=[1, 10, "_"])]
    network = spec(layers, [1, 2, 32], unknowns={"k": {"max": 3}, "d": {"max": 4}})
    assert convspec.solve_unknowns(network, every=True).solutions == ({"k": 3, "d": 1}, {"k": 2, "d": 4})
    assert convspec.solve_unknowns(network).solutions == ({"k": 3, "d": 1},)
    monkeypatch.setattr(limits, "SOLVE_ONE_BY_ONE", 1)
    assert "less padding may exist" in convspec.solve_unknowns(network).unchecked[0]


@pytest.mark.parametrize(
    ("limit", "layer", "rule"),
    [
        ("SOLVE_STEPS", conv(3, padding="p"), "undecided"),
        ("SOLVE_ONE_BY_ONE", conv(1, repeat="p"), "undecided"),
        ("SOLUTIONS", conv(3, padding="p"), "limit-exceeded"),
    ],
)
def test_a_search_that_meets_its_limit_gives_no_solution(monkeypatch, limit, layer, rule):
    monkeypatch.setattr(limits, limit, 0)
    report = convspec.solve_unknowns(spec([layer], [1, 2, 8], unknowns={"p": {"max": 3}}), every=True)
    assert (report.solutions, report.diagnostics[0].rule) == ((), rule)
