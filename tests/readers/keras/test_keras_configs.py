"""Model files that can be read without any framework: Keras configs, and whatever is refused at first sight."""

import copy
import json
import random
import subprocess
import sys
import zipfile

import pytest

import convspec
from convspec.diagnostics import NetworkError
from tests.readers.keras.configs import (
    DIGITS,
    ODD_VALUES,
    archive,
    functional,
    layer,
    loaded,
    output_shapes,
    places,
    tensor,
)
from tests.support.commands import run


def conv(name, *calls, filters=2, **config):
    return layer("Conv2D", name, *calls, filters=filters, kernel_size=[3, 3], **config)


def test_a_config_and_an_archive_have_kerass_shape_and_parameter_count(tmp_path):
    for path in (
        DIGITS,
        archive(tmp_path / "a.keras", DIGITS.read_text()),
        archive(tmp_path / "b", DIGITS.read_text()),
    ):
        network = convspec.load(path, settings={"N": 5})
        assert convspec.verify(network).ok
        assert (output_shapes(network), network.graph.params) == ([(5, 10)], 34_826)


def test_freed_sizes_are_held_to_the_weights():
    found = convspec.sizes(convspec.load(DIGITS).freed().with_settings({"W": 28})).sizes.values["H"]
    assert [n for n in range(1, 200) if n in found] == [n for n in range(1, 200) if ((n - 2) // 2 - 2) // 2 == 5]


def test_an_error_points_at_the_layers_name():
    text = DIGITS.read_text().replace("28", "32", 4)
    (found,) = convspec.check(convspec.loads(text)).diagnostics
    assert (found.rule, found.layer) == ("shape-mismatch", "digit")
    assert text.splitlines()[found.span.line - 1][found.span.column - 1 :].startswith('"digit"')


def test_a_layer_called_twice_counts_once():
    twice = conv("a", [tensor("x")], [tensor("b")])
    network = loaded(functional([1, 9, 9, 2], twice, conv("b", [tensor("a")]), output=["a", 1, 0]))
    assert [node.path for node in network.graph.nodes] == ["a", "b", "a_2"]
    assert (output_shapes(network), network.graph.params) == ([(1, 3, 3, 2)], 2 * (3 * 3 * 2 * 2 + 2))


def nest(inner):
    return {**layer("Functional", "inner", [tensor("x")], module="keras.src.models.functional"), "config": inner}


@pytest.mark.parametrize(("height", "status"), [(None, "ok"), (8, "ok"), (9, "error")])
def test_a_nested_model_is_a_block_that_keeps_its_input_shape(height, status):
    inner = nest(functional([None, height, None, 3], conv("conv", [tensor("x")])))
    report = convspec.check(loaded(functional([1, 8, 8, 3], inner, output=["inner", 1, 0])))
    assert report.status == status
    assert [node.path for node in report.graph.layers[0].nodes()] == ["inner.conv"]


@pytest.mark.parametrize(("kind", "module"), [("Lambda", "keras.layers"), ("ReLU", "os"), ("Hashing", "keras.layers")])
@pytest.mark.parametrize(("declared", "status"), [([None, 4, 4, 3], "partial"), ([None, 2, 2, 3], "error")])
def test_an_unsupported_layer_is_named_and_its_declared_shape_is_checked(kind, module, declared, status):
    odd = layer(kind, "odd", [tensor("x")], module=module)
    network = loaded(functional([None, 8, 8, 3], odd, conv("conv", [tensor("odd", shape=declared)])))
    report = convspec.check(network)
    assert report.status == status
    assert (report.diagnostics[-1].rule, report.diagnostics[-1].layer) == ("unsupported-operator", "odd")
    assert report.graph.params is None
    assert kind in report.diagnostics[-1].message
    assert convspec.sizes(network).status == "partial"  # the declared shape says nothing of other sizes


@pytest.mark.parametrize(
    ("config", "words"),
    [
        (functional([1, 8, 8, 3], conv("a", [tensor("gone")])), "no layer gives"),
        (functional([1, 8, 8, 3], conv("a", [tensor("b")]), conv("b", [tensor("a")])), "its own output"),
        (functional([1, 8, 8, 3], conv("a", [tensor("x")]), conv("a", [tensor("x")])), "two layers"),
        (functional([1, "8", 8, 3], conv("a", [tensor("x")])), "whole numbers"),
        ({"layers": [conv("a")]}, "no input shape"),
        ({"layers": [conv("a", batch_input_shape=[1, 8, 8, 3], nb_filter=2)]}, "Keras 1"),
    ],
)
def test_a_config_that_is_no_whole_model_is_refused(config, words):
    with pytest.raises(NetworkError, match=words):
        loaded(config)


@pytest.mark.parametrize(
    "odd",
    [
        conv("a", [tensor("x")], data_format="last"),
        conv("a", [tensor("x")], strides=None),
        *(conv("a", [tensor("x")], padding=padding) for padding in (1, [1, 1], "causal", "full")),
        layer("MaxPooling2D", "a", [tensor("x")], padding="SAME"),
        layer("ReLU", "a", [tensor("x")], max_value=-1),
        layer("Dropout", "a", [tensor("x")]),
        layer("Reshape", "a", [tensor("x")], target_shape=192),
        layer("Reshape", "a", [tensor("x")], target_shape=[None, 24]),
        layer("Permute", "a", [tensor("x")], dims=[-1, 1, 2]),
        layer("Pad", "a", [tensor("x")], module="keras.src.ops.numpy", pad_width=[[0, 0], [-1, 0], [0, 0], [0, 0]]),
        layer("Moveaxis", "a", [tensor("x")], module="keras.src.ops.numpy", source=[1, 2], destination=[3, 3]),
    ],
)
def test_a_value_that_keras_refuses_is_given_no_meaning(odd):
    found = convspec.check(loaded(functional([1, 8, 8, 3], odd))).diagnostics
    assert [(each.rule, each.layer) for each in found] == [("invalid-model", "a")]


@pytest.mark.parametrize(
    ("odd", "shape"),
    [
        (conv("a", [tensor("x")], padding="SAME"), (1, 8, 8, 2)),
        (layer("MaxPooling2D", "a", [tensor("x")]), (1, 4, 4, 3)),
        (layer("ZeroPadding2D", "a", [tensor("x")]), (1, 10, 10, 3)),
    ],
)
def test_a_config_as_typed_has_the_meaning_that_keras_gives_it(odd, shape):
    assert output_shapes(loaded(functional([1, 8, 8, 3], odd))) == [shape]


def test_an_input_may_give_its_batch_apart():
    network = loaded({"layers": [layer("InputLayer", "x", shape=[8, 8, 3], batch_size=4), conv("a")]})
    assert output_shapes(network) == [(4, 6, 6, 2)]


@pytest.mark.parametrize(
    ("kind", "key", "words"),
    [
        ("Conv2D", "stride", "did you mean `strides`?"),
        ("Conv2D", "kernal_size", "did you mean `kernel_size`?"),
        ("Conv2D", "kernelSize", "did you mean `kernel_size`?"),
        ("Conv2D", "paddnig", "did you mean `padding`?"),
        ("Conv2D", "dilation", "did you mean `dilation_rate`?"),
        ("MaxPooling2D", "kernel_size", "did you mean `pool_size`?"),
        ("MaxPooling2D", "ceil_mode", "PyTorch's"),
        ("UpSampling2D", "scale_factor", "did you mean `size`?"),
    ],
)
def test_a_slip_in_a_key_is_an_error(kind, key, words):
    (found,) = convspec.check(loaded(functional([1, 8, 8, 3], layer(kind, "a", [tensor("x")], **{key: 2})))).diagnostics
    assert (found.rule, found.severity, found.layer) == ("invalid-model", "error", "a")
    assert f"`{key}`" in found.message
    assert found.message.endswith(words)


@pytest.mark.parametrize("value", [None, False, 2])
def test_a_key_that_a_later_keras_may_have_is_no_error(value):
    report = convspec.check(loaded(functional([1, 8, 8, 3], conv("a", [tensor("x")], kernel_sparsity=value))))
    assert report.status == "partial"
    assert ["`kernel_sparsity`" in found.message for found in report.diagnostics] == [True]


def test_a_slip_in_an_operations_key_is_an_error():
    odd = layer("Mean", "a", [tensor("x")], module="keras.src.ops.numpy", axis=1, keep_dims=True)
    (found,) = convspec.check(loaded(functional([1, 8, 8, 3], odd))).diagnostics
    assert found.message.endswith("did you mean `keepdims`?")


def test_models_that_are_nested_by_sharing_have_the_same_limit():
    def shared(number, *layers):
        return {**layer("Sequential", "m"), "shared_object_id": number, "config": {"layers": list(layers)}}

    chain = [shared(0, layer("ReLU", "r")), *(shared(number + 1, shared(number)) for number in range(600))]
    with pytest.raises(NetworkError, match="nested deeper than the limit of 64"):
        loaded({"layers": [layer("InputLayer", "x", batch_shape=[1, 4]), *chain]})


def test_a_config_with_any_value_changed_gets_a_verdict(tmp_path):
    inner = nest(functional([None, None, None, 3], conv("conv", [tensor("x")])))
    plus = layer("Add", "plus", [tensor("inner"), [1, 2]], module="keras.src.ops.numpy")
    configs, chance = [json.loads(DIGITS.read_text()), functional([1, 8, 8, 3], inner, plus)], random.Random(0)
    for config in map(copy.deepcopy, configs * 150):
        holder, key = chance.choice(list(places(config)))
        holder[key] = chance.choice(ODD_VALUES)
        (tmp_path / "net.json").write_text(json.dumps(config))
        status, text = run("check", tmp_path / "net.json")
        assert status in (0, 1), (key, holder[key], text)


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.keras", lambda path: path.write_bytes(b""), "is empty"),
        ("a.keras", lambda path: path.write_bytes(archive(path, DIGITS.read_text()).read_bytes()[:900]), "cut short"),
        ("a.keras", lambda path: zipfile.ZipFile(path, "w").close(), "has no `config.json`"),
        ("a.keras", lambda path: archive(path, " " * 2**24, zipfile.ZIP_DEFLATED), "limit of 8 MiB"),
        ("a.keras", lambda path: archive(path, "[" * 100_000), "nested too deeply"),
        ("a.keras", lambda path: archive(path, '{"class_name": "Mine", "config": {}}'), "subclassed"),
        ("a.json", lambda path: path.write_text(DIGITS.read_text()[:900]), "cut short"),
        ("a.h5", lambda path: path.write_bytes(b"\x89HDF\r\n\x1a\n"), "cut short"),
        ("a.onnx", lambda path: path.write_text("version https://git-lfs.github.com/spec/v1\n"), "git lfs pull"),
    ],
)
def test_a_bad_file_gets_a_message(name, make, words, tmp_path):
    make(tmp_path / name)
    status, text = run("check", tmp_path / name)
    assert (status, words in text) == (1, True), text


def test_other_json_is_not_taken_for_a_model(tmp_path):
    (tmp_path / "a.json").write_text('{"class_name": "cat", "layers": [1, 2]}')
    (tmp_path / "b.json").write_text('{"class_name": "cat", "layers": [')
    status, text = run("check", tmp_path, "--format", "json")
    assert (status, {result["status"] for result in json.loads(text)["results"]}) == (0, {"skipped"})


def test_a_missing_package_is_named(tmp_path, monkeypatch):
    for package in ("onnx", "h5py"):
        monkeypatch.setitem(sys.modules, package, None)
    (tmp_path / "model.bin").write_bytes(b"\x08\x08\x12\x07pytorch")
    assert "pip install onnx" in run("check", tmp_path / "model.bin")[1]
    network = convspec.load(archive(tmp_path / "a.keras", DIGITS.read_text()))
    with pytest.raises(NetworkError, match="pip install h5py"):
        convspec.run(network, [[[[0.0]] * 28] * 28])


def test_checking_imports_only_what_the_file_needs(tmp_path):
    (tmp_path / "net.yaml").write_text("convspec: 1\ninput: [1, 3]\nlayers: [{type: relu}]")
    script = "import convspec, sys; assert convspec.check(convspec.load(sys.argv[1])).ok; print(*sys.modules)"
    for path, unwanted in (
        (DIGITS, {"numpy", "keras", "h5py"}),
        (tmp_path / "net.yaml", {"convspec.readers.importing.context", "convspec.readers.pytorch.inputs"}),
    ):
        done = subprocess.run([sys.executable, "-c", script, path], capture_output=True, text=True, check=True)
        assert not unwanted & set(done.stdout.split())


def test_code_that_unties_shared_weights_says_so(tmp_path):
    twice = layer("Dense", "d", [tensor("x")], [tensor("d")], units=4)
    (tmp_path / "m.json").write_text(json.dumps(functional([None, 4], twice)))
    status, printed = run("convert", tmp_path / "m.json", "--to", "pytorch")
    assert status == 0 and "lost-in-conversion" in printed


@pytest.mark.parametrize(("name", "reason"), [("a", "`a` is the unsupported `Odd`"), ("Odd", "`Odd` is unsupported")])
def test_the_reason_for_a_partial_result_says_no_name_twice(name, reason):
    assert convspec.check(loaded(functional([1, 4], layer("Odd", name, [tensor("x")])))).unchecked == (reason,)
