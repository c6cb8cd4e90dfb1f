"""What can be said of generated code without running it. test_generated_code.py runs it."""

import ast
import os
from random import Random

import numpy as np
import pytest

import convspec
from convspec.diagnostics import NetworkError
from convspec.layers.activations import ReLU
from convspec.layers.conv import DepthwiseConv
from convspec.writers import keras, lost_in_code, pytorch
from tests.support import ROOT
from tests.support.generated_cases import AWKWARD_SPECS, CASES, MARK, WRITABLE, Gain, case_text, code_of, network_of
from tests.support.generated_networks import load
from tests.support.layer_cases import CLASSES, random_case, random_entry, random_value

each_writer = pytest.mark.parametrize("writer", [pytorch, keras], ids=["pytorch", "keras"])


@each_writer
def test_weights_that_are_no_longer_shared_are_named(writer):
    names = ["first", f'again"""\n{MARK}()']
    layers = [{"name": name, "type": "conv1d", "filters": 2, "kernel": 1} for name in names]
    network = load({"input": [1, 2, 5], "layers": layers})
    assert "shares" not in writer.write(network) and lost_in_code(network.graph) == ()
    first, again = network.graph.nodes
    again.shares = first
    tree = ast.parse(writer.write(network))
    assert "this has copies, in again" in " ".join(ast.get_docstring(tree.body[-1]).split())
    assert MARK not in {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    assert "copies for `again" in lost_in_code(network.graph)[0].message


def refusal(writer, network):
    with pytest.raises(NetworkError) as caught:
        writer.write(network)
    (diagnostic,) = caught.value.diagnostics
    return diagnostic


@each_writer
@pytest.mark.parametrize("family", WRITABLE)
def test_every_layer_has_code_that_follows_each_option(family, writer):
    declared, random = CLASSES[family].declared, Random(family)
    unheeded = {key for key, option in declared.items() if "checked if given" not in option.doc}
    unheeded -= {"like", "groups"} if issubclass(CLASSES[family], DepthwiseConv) else {"like"}  # these have one value
    cases = (random_case(random, family, None) for _ in range(300))
    for case, code in ((case, code) for case in cases if (code := code_of(case, writer))):
        fitting = random_entry(random, family, case.shapes[0], case.channels_last)
        for key in sorted(unheeded):
            value = fitting.get(key, random_value(random, declared[key].kind, case.shapes[0]))
            if code_of(case._replace(entry=case.entry | {key: value}), writer) not in (None, code):
                unheeded.remove(key)
        if not unheeded:
            return
    pytest.fail(f"there is no code, or none that changes with {unheeded}")


@each_writer
@pytest.mark.parametrize("name", ["unet", "resnet18", "keras_same"])
def test_snapshot(name, writer):
    """Run with UPDATE_SNAPSHOTS=1 to accept a change."""
    snapshot = ROOT / "tests" / "writers" / "snapshots" / f"{name}.{writer.__name__.rpartition('.')[2]}.txt"
    source = writer.write(convspec.load(ROOT / "examples" / f"{name}.yaml"))
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(source, "utf-8")
    assert source == snapshot.read_text("utf-8")


@each_writer
@pytest.mark.parametrize("name", CASES)
def test_file_imports_only_its_framework_and_ends_with_the_model(name, writer):
    tree = ast.parse(writer.write(convspec.loads(case_text(name))))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in imports}
    if writer is keras:
        assert packages == {"keras"}
        functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        assert [node.name for node in functions if not node.args.args] == ["build_model"] == [tree.body[-1].name]
    else:
        assert packages == {"torch"}
        assert tree.body[-1].name == "Model"


@each_writer
@pytest.mark.parametrize("spec", AWKWARD_SPECS)
def test_names_never_become_code(spec, writer):
    source = writer.write(load(spec))
    compile(source, "<generated>", "exec")
    nodes = list(ast.walk(ast.parse(source)))
    assert MARK not in {ast.unparse(node.func) for node in nodes if isinstance(node, ast.Call)}
    assert {ast.unparse(node.value) for node in nodes if isinstance(node, ast.FormattedValue)} <= {"name"}
    assert "$" not in source
    assert all(line.isprintable() for line in source.split("\n"))


@each_writer
@pytest.mark.parametrize("spec", AWKWARD_SPECS)
def test_names_never_merge_two_layers(spec, writer):
    network = load(spec)
    convs = [node for node in network.graph.nodes if node.type == "conv2d"]
    weights = {
        f"{node.path}.{name}": np.full(shape, node.index)
        for node in convs
        for name, shape in node.layer.weights(*node.input_shapes).items()
    }
    carried = writer.weights(network, weights)
    arrays = carried.values() if writer is pytorch else [array for each in carried.values() for array in each]
    assert sorted(array.flat[0] for array in arrays) == [node.index for node in convs for _ in range(2)]


@each_writer
@pytest.mark.parametrize(
    ("layers", "reason", "hint"),
    [
        ([{"type": "opaque"}], "says nothing of what that computes", ""),
        ([{"type": "flatten"}, {"type": "dense", "units": 2}], "input features would be `12*H`", "--set H=VALUE"),
        ([{"type": "conv2d", "filters": 2, "kernel": ["H", 1]}], "`kernel` would be `H`", "--set H=VALUE"),
        ([{"type": "dropout", "rate": 2}], "`rate` must be from 0", ""),
    ],
)
def test_refusal_names_the_layer_and_the_reason(layers, reason, hint, writer):
    *before, last = layers
    found = refusal(writer, load({"input": ["N", 3, "H", 4], "layers": [*before, last | {"name": "culprit"}]}))
    assert (found.rule, found.layer) == ("not-convertible", "culprit")
    assert reason in found.message
    assert hint in " ".join(found.help)
    assert found.span is not None


@each_writer
def test_a_network_with_an_error_or_an_unknown_is_refused(writer):
    spec = {"input": [1, 3, 4, 4], "layers": [{"type": "conv2d", "filters": 2, "kernel": "k"}]}
    assert refusal(writer, load(spec | {"constants": {"k": 5}})).rule == "input-too-small"
    assert refusal(writer, load(spec | {"unknowns": {"k": {"max": 3}}})).rule == "unsolvable"


@each_writer
def test_a_plugin_without_code_is_refused_even_if_it_extends_a_built_in(writer):
    class Odd(ReLU):
        name = "odd"

    found = refusal(writer, network_of(Odd))
    assert "`only` (odd)" in found.message
    assert "write_" in found.help[0]


@each_writer
def test_a_plugins_code_wins_over_a_built_ins_and_passes_to_its_own_subclasses(writer):
    class Capped(ReLU):
        name = "capped"

        def write(self, step):
            return step.clipped(step.input, None, 7.5)

    class Renamed(Capped):
        name = "renamed"

    assert "7.5" in writer.write(network_of(Capped))
    assert "7.5" in writer.write(network_of(Renamed))


@each_writer
def test_a_plugin_must_say_where_its_weights_go(writer):
    class Forgetful(Gain):
        def write_pytorch(self, step):
            return step.input

        write_keras = write_pytorch

    assert "`weight`" in refusal(writer, network_of(Forgetful)).message


def test_keras_refuses_a_scalar_input():
    assert "`input` in Keras: it is a scalar" in refusal(keras, network_of(ReLU, shape=())).message


def test_weights_change_their_axis_order():
    layers = [{"name": "forward", "type": "conv1d", "filters": 3, "kernel": 4, "bias": False}]
    kernel = np.arange(24).reshape(4, 2, 3)
    from_keras = load({"framework": "keras", "input": [1, 8, 2], "layers": layers})
    ((key, weight),) = pytorch.weights(from_keras, {"forward.weight": kernel}).items()
    assert (key, weight.shape, weight[2, 1, 0]) == ("forward_2.weight", (3, 2, 4), kernel[0, 1, 2])
    from_pytorch = load({"framework": "pytorch", "input": [1, 2, 8], "layers": layers})
    np.testing.assert_array_equal(keras.weights(from_pytorch, {"forward.weight": weight})["forward"], [kernel])


@each_writer
def test_missing_weights_are_named(writer):
    network = convspec.load(ROOT / "examples" / "keras_same.yaml")
    with pytest.raises(NetworkError, match=r"`conv\.weight` \[3, 3, 3, 32\] is missing"):
        writer.weights(network, {})
    with pytest.raises(NetworkError, match="holds no weights"):
        writer.weights(network)
