"""Older formats, recurrent layers, and model files in a walk, with no framework."""

import json
import os
import random
import signal
import sys
from contextlib import suppress

import h5py
import numpy as np
import pytest

import convspec
from convspec.diagnostics import NetworkError
from convspec.readers.keras import stores
from tests.readers.keras.configs import (
    DIGITS,
    ODD_VALUES,
    OLD_DIGITS,
    SMALL_CONFIGS,
    archive,
    functional,
    graph_node,
    layer,
    loaded,
    old,
    old_functional,
    on_x,
    output_shapes,
    places,
    tensor,
)
from tests.support.commands import run

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"


def hdf5(path, config=OLD_DIGITS, backend="tensorflow"):
    with h5py.File(path, "w") as file:
        file.attrs.update({"keras_version": b"2.0.6", "backend": backend})
        if config:
            file.attrs["model_config"] = json.dumps(config)
        for name, shape in (("conv", (3, 3, 1, 2)), ("dense", (32, 1))):
            file[f"model_weights/{name}/{name}/kernel:0"] = np.ones(shape, "float32")
            file[f"model_weights/{name}"].attrs["weight_names"] = [f"{name}/kernel:0"]
    return path


def test_an_h5_file_runs_with_its_own_weights(tmp_path):
    (y,) = convspec.run(convspec.load(hdf5(tmp_path / "a.h5")), np.ones((1, 6, 6, 1))).values()
    assert y.tolist() == [[9 * 4 * 4 * 2]]
    with pytest.raises(NetworkError, match="Theano"):
        convspec.run(convspec.load(hdf5(tmp_path / "b.h5", backend="theano")), np.ones((1, 6, 6, 1)))


@pytest.mark.parametrize("text", [json.dumps(OLD_DIGITS), json.dumps(json.dumps(OLD_DIGITS))])
def test_weights_keep_their_shape_where_a_config_does_not_give_it(text):
    heights = convspec.sizes(convspec.loads(text).freed().with_settings({"W": 6})).sizes.values["H"]
    assert [n for n in range(1, 50) if n in heights] == [6]


@pytest.mark.parametrize(
    ("last", "shape"),
    [
        (graph_node("Transpose", {"1": [0, 2, 1]}), (2, 6, 4)),
        (graph_node("Mean", {"1": 1}, keep_dims={"b": True}), (2, 1, 6)),
        (graph_node("Sub", {"0": 1.0}), (2, 4, 6)),
        (old("Merge", "y", [["x", 0, 0], ["x", 0, 0]], mode="concat", concat_axis=1), (2, 8, 6)),
        (old("CuDNNLSTM", "y", [["x", 0, 0, {}]], units=3), (2, 3)),
        (old("GRU", "y", [["x", 0, 0, {}]], units=3, time_major=True), (4, 3)),
        (graph_node("Unique", {}), None),
        (old("TFOpLambda", "y", ["x", 0, 0, {"ksize": 2}], function="nn.max_pool"), None),
        (old("Attention", "y", [["x", 0, 0, {}]], step_dim=4), None),  # a class of the user's own
    ],
)
def test_keras_2s_own_layers(last, shape):
    report = convspec.check(network := loaded(old_functional(last)))
    assert (report.status, output_shapes(network)) == ("ok" if shape else "partial", [shape])


def test_a_shared_recurrent_layer_counts_once_and_keeps_its_features():
    twice = layer("LSTM", "a", [tensor("x")], [tensor("a")], units=3, return_sequences=True)
    assert loaded(functional([2, 5, 3], twice)).graph.params == 4 * 3 * (3 + 3 + 1)
    (found,) = convspec.check(loaded(functional([2, 5, 4], twice))).diagnostics
    assert (found.layer, "size of 4" in found.message) == ("a_2", True)


def test_a_window_under_time_distributed_limits_the_frames_and_not_their_number():
    each = layer("TimeDistributed", "a", [tensor("x")], layer=layer("Conv1D", "conv", filters=2, kernel_size=5))
    values = convspec.sizes(loaded(functional([None, None, None, 3], each))).sizes.values
    assert {name: members.min for name, members in values.items()} == {"N": 1, "H": 1, "W": 5}


@pytest.mark.parametrize("config", SMALL_CONFIGS)
def test_a_config_with_any_value_changed_gets_a_verdict(config):
    assert convspec.check(loaded(config)).ok
    chance = random.Random(0)
    for changed in map(json.loads, [json.dumps(config)] * 25):
        holder, key = chance.choice(list(places(changed)))
        holder[key] = chance.choice(ODD_VALUES)
        with suppress(NetworkError):
            assert convspec.check(loaded(changed)).status in ("ok", "partial", "error")


def test_wrappers_that_are_nested_by_sharing_have_the_limit_of_models():
    def shared(number, *cells):
        return {**layer("StackedRNNCells", "s", cells=list(cells)), "shared_object_id": number}

    chain = [shared(number + 1, shared(number), shared(number)) for number in range(100)]
    with pytest.raises(NetworkError, match="nested deeper than the limit of 64"):
        loaded(on_x("RNN", [2, 4, 3], cell=shared(-1, *chain)))


def cut(path):
    path.write_bytes(path.read_bytes()[:-100])


def results(*words):
    status, text = run("check", *words, "--format", "json")
    return status, {each["path"].rpartition("/")[2]: each["status"] for each in json.loads(text)["results"]}


@pytest.fixture
def folder(tmp_path):
    archive(tmp_path / "a.keras", DIGITS.read_text())
    archive(tmp_path / "subclassed.keras", '{"class_name": "Mine", "config": {}}')
    hdf5(tmp_path / "b.HDF5")
    hdf5(tmp_path / "weights.h5", None)
    (tmp_path / "pointer.onnx").write_text(POINTER)
    (tmp_path / "c.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    return tmp_path


@pytest.mark.parametrize("as_hook", [False, True])
@pytest.mark.parametrize("has_h5py", [False, True])
def test_a_walk_and_the_hook_say_which_models_they_did_not_check(folder, as_hook, has_h5py, monkeypatch):
    for package in ["onnx", "h5py"][: 2 - has_h5py]:
        monkeypatch.setitem(sys.modules, package, None)
    words = ["--skip-other", *folder.iterdir()] if as_hook else [folder]
    unchecked = dict.fromkeys(["subclassed.keras", "pointer.onnx", "c.onnx"], "partial")
    expected = {"a.keras": "ok", "b.HDF5": "ok" if has_h5py else "partial", "weights.h5": "skipped", **unchecked}
    assert results(*words) == (0, expected)
    text = run("check", *words)[1]
    assert "c.onnx: not checked, reading an ONNX file needs the `onnx` package" in text
    assert "pointer.onnx: not checked, the file is a Git LFS pointer" in text
    assert f"no errors; {4 - has_h5py} not checked" in text
    assert run("check", "--strict", *words)[0] == 1


@pytest.mark.parametrize("name", ["a.keras", "b.HDF5"])
def test_a_model_that_is_cut_short_is_an_error_in_a_walk(folder, name):
    cut(folder / name)
    status, text = run("check", folder)
    assert (status, f"{name}: error[invalid-model]: the file is cut short" in text) == (1, True)


@pytest.mark.parametrize(("name", "status"), [("a.keras", 1), ("a.h5", 0)])
@pytest.mark.parametrize(("text", "words"), [("", "is empty"), ("\n<!DOCTYPE html>", "is a web page")])
def test_a_download_that_failed_is_named_in_a_walk(tmp_path, name, status, text, words):
    (tmp_path / name).write_text(text)
    found, printed = run("check", tmp_path)
    assert (found, words in printed) == (status, True)


def crash(path):
    os.kill(os.getpid(), signal.SIGKILL)


def test_a_file_that_crashes_the_hdf5_library_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_attributes", crash)
    status, text = run("check", hdf5(tmp_path / "a.h5"))
    assert (status, "corrupt" in text) == (1, True)


@pytest.mark.parametrize(
    ("name", "words"), [("weights.h5", "no model"), ("pointer.onnx", "LFS"), ("subclassed.keras", "subclassed")]
)
def test_a_file_that_is_named_must_be_a_model(folder, name, words):
    status, text = run("check", folder / name)
    assert (status, words in text) == (1, True)
