"""`convspec run` and `convspec.run`: inputs, weights and their files."""

import json
import struct
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import convspec
from tests.support.commands import run

SPEC = """
convspec: 1
input: [N, 1, L]
layers:
  - {name: c, type: conv1d, filters: 1, kernel: 2}
"""
X = np.array([[[1, 2, 4]]], np.float32)
WEIGHTS = {"c.weight": np.array([[[1, -2.5]]], np.float32), "c.bias": np.array([10], np.float32)}
WANTED = [[[1 - 5 + 10, 2 - 10 + 10]]]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.yaml").write_text(SPEC)
    np.save("x.npy", X)
    np.savez("w.npz", **WEIGHTS)


def command(*words, x="x.npy"):
    return run("run", "net.yaml", "--input", x, *words)


def safetensors_of(path, kind, encode):
    header, data = {}, b""
    for name, array in WEIGHTS.items():
        start, data = len(data), data + encode(array)
        header[name] = {"dtype": kind, "shape": array.shape, "data_offsets": [start, len(data)]}
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def failure(*arguments):
    with pytest.raises(convspec.NetworkError) as caught:
        convspec.run(convspec.loads(SPEC), *arguments)
    return str(caught.value)


def test_npz_in_and_out():
    assert command("--weights", "w.npz", "-o", "y.npz") == (0, "c: [1, 1, 2], min 2, mean 4, max 6\nsaved to y.npz\n")
    assert np.load("y.npz")["c"].tolist() == WANTED


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_safetensors_in_and_out(dtype):
    save_file({name: array.astype(dtype) for name, array in WEIGHTS.items()}, "w.safetensors")
    assert command("--weights", "w.safetensors", "-o", "y.safetensors")[0] == 0
    assert load_file("y.safetensors")["c"].tolist() == WANTED


def test_bfloat16(tmp_path):
    safetensors_of(tmp_path / "w.safetensors", "BF16", lambda array: array.ravel().view("<u2")[1::2].tobytes())
    assert command("--weights", "w.safetensors", "-o", "y.npz")[0] == 0
    assert np.load("y.npz")["c"].tolist() == WANTED


@pytest.mark.parametrize(
    "x", [X.astype("uint8"), X.astype(">f4"), X.astype("float16"), np.asfortranarray(X), X.tolist()]
)
def test_any_real_input(x):
    assert convspec.run(convspec.loads(SPEC), x, WEIGHTS)["c"].tolist() == WANTED


@pytest.mark.parametrize(("given", "kept"), [("int64", "float32"), ("float32", "float32"), (">f8", "float64")])
def test_precision_follows_the_input(given, kept):
    assert convspec.run(convspec.loads(SPEC), X.astype(given), WEIGHTS)["c"].dtype == kept


def test_random_weights_are_seeded_and_announced():
    first, again = command(), command()
    assert first == again and "seeded random" in first[1]
    assert json.loads(command("--format", "json")[1])["results"][0]["random_weights"] is True
    assert "random" not in command("--weights", "w.npz")[1]


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({}, "the weight `c.weight` [1, 1, 2] is missing"),
        ({"c.weight": WEIGHTS["c.weight"]}, "the weight `c.bias` [1] is missing"),
        (WEIGHTS | {"d.bias": [1]}, "no layer has the weight `d.bias`"),
        ({"c.weight": WEIGHTS["c.weight"], "c.bais": [1]}, "did you mean `c.bias`"),
        (WEIGHTS | {"c.bias": [1, 2]}, "the weight `c.bias` is [2], but must be [1]"),
        (WEIGHTS | {"c.weight": np.ones((2, 1, 1))}, "another framework's axis order"),
        (WEIGHTS | {"c.bias": [1j]}, "`c.bias` holds `complex128`, not real numbers"),
        (WEIGHTS | {"c.bias": [[1], [1, 2]]}, "`c.bias` cannot be made a NumPy array"),
        (WEIGHTS | {"c.bias": np.zeros(1, "V2")}, "cannot hold bfloat16"),
        ("w.npz", "must map names to arrays"),
    ],
)
def test_a_faulty_weight_is_named(weights, words):
    assert words in failure(X, weights)


def test_the_count_of_batches_is_ignored():
    assert convspec.run(convspec.loads(SPEC), X, WEIGHTS | {"bn.num_batches_tracked": 7})["c"].tolist() == WANTED


@pytest.mark.parametrize(
    ("x", "words"),
    [
        (X[0], "add the batch axis, to get [1, 1, 3]"),
        (X.reshape(1, 3, 1), "put the channels first, to get [1, 1, 3]"),
        (X[..., :0], "is [1, 1, 0], which does not fit [N, 1, L]"),
        (X[..., :1], "the length is 1, smaller than the window of 2"),
        ({"image": X}, "inputs are `input`, but it was given `image`"),
        (np.array([[["a", "b"]]]), "not real numbers"),
    ],
)
def test_a_faulty_input_is_explained(x, words):
    assert words in failure(x, WEIGHTS)


def test_several_inputs_and_outputs(tmp_path):
    (tmp_path / "net.yaml").write_text("""
convspec: 1
inputs: {a: [1, 1, L], b: [1, 1, L]}
layers: [{name: less, type: subtract, from: [a, b]}, {name: file, type: split, axis: 2, sizes: [1, 2]}]
outputs: [less, file]
""")
    np.save("b.npy", X * 3)
    np.savez("both.npz", a=X, b=X * 3)
    for words in (["both.npz"], ["a=x.npy", "--input", "b=b.npy"]):
        assert run("run", "net.yaml", "--input", *words, "-o", "y.npz")[0] == 0
        found = {name: y.ravel().tolist() for name, y in np.load("y.npz").items()}
        assert found == {"less": [-2, -4, -8], "file.0": [-2], "file.1": [-4, -8]}
    np.save("b.npy", X[..., :2])
    assert "`b` is [1, 1, 2]" in run("run", "net.yaml", "--input", "a=x.npy", "--input", "b=b.npy")[1]


def test_a_layer_with_no_values_does_not_run():
    with pytest.raises(convspec.NetworkError, match="knows no values for layer `opaque_0`"):
        convspec.run(convspec.loads("{convspec: 1, input: [1, 1, 3], layers: [{type: opaque}]}"), X)


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_files_that_are_not_arrays(tmp_path):
    np.save("pickled.npy", np.array([Trap()]), allow_pickle=True)
    with zipfile.ZipFile("model.pt", "w") as archive:
        archive.writestr("model/data.pkl", b"")
    safetensors_of(tmp_path / "f8.safetensors", "F8_E4M3", lambda array: bytes(array.size))
    for name, data in {
        "empty.npz": b"",
        "text.safetensors": b"version 1\n",
        "header.npy": b"\x93NUMPY\1\0\4\0{'(\n",
    }.items():
        (tmp_path / name).write_bytes(data)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "w.npz").read_bytes()[:-30])
    messages = dict.fromkeys(("pickled.npy", "empty.npz", "text.safetensors", "header.npy", "cut.npz"), "is not a .npy")
    messages |= {"model.pt": "PyTorch checkpoint", "f8.safetensors": "F8_E4M3", "x.npy": "one unnamed array"}
    for name, words in messages.items():
        status, printed = command("--weights", name, "-o", "y.npz")
        assert status == 1 and words in " ".join(printed.split()), printed
    assert not (tmp_path / "sprung").exists() and not (tmp_path / "y.npz").exists()


def test_verify_names_the_limit_when_the_least_size_that_works_is_past_it():
    network = convspec.loads("convspec: 1\ninput: [1, 1, L]\nlayers: [{type: max_pool1d, kernel: 1024, repeat: 7}]")
    assert [found.rule for found in convspec.verify(network).diagnostics if found.severity == "error"] == [
        "limit-exceeded"
    ]


def test_an_archive_that_unpacks_past_the_limit(monkeypatch):
    np.savez_compressed("w.npz", big=np.zeros(10**5))
    monkeypatch.setattr("convspec.limits.EXECUTOR_BYTES", 10**5)
    assert "limit-exceeded" in command("--weights", "w.npz")[1]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--weights", "none.npz"], "cannot read none.npz"),
        (["--weights", "."], "cannot read ."),
        (["--weights", "w.npz", "-o", "w.npz"], "would overwrite"),
        (["-o", "y.npy"], "must end in .npz"),
        (["-o", "none/y.npz"], "cannot write"),
        (["--input", "x.npy"], "name each"),
    ],
)
def test_bad_usage(words, message):
    status, printed = command(*words)
    assert status == 2 and message in printed


def test_a_layer_that_shares_its_weights_finds_them_under_the_first_use():
    network = convspec.loads(
        "{convspec: 1, input: [1, 1], layers: [{name: a, type: dense, units: 1, bias: false, repeat: 2}]}"
    )
    first, second = network.graph.nodes
    second.shares = first
    assert convspec.run(network, [[1]], {"a.0.weight": [[3]]})["a"].tolist() == [[9]]
    assert all(convspec.run(network, [[1]], seed=seed)["a"] > 0 for seed in range(9))  # one weight, squared


def test_a_result_with_no_axes_keeps_none():
    assert (
        convspec.run(convspec.loads("{convspec: 1, input: [1, 1], layers: [{type: squeeze}]}"), [[5]])[
            "squeeze_0"
        ].shape
        == ()
    )
