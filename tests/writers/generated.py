"""Runs generated code in the real frameworks, and compares its values with the executor's."""

import subprocess
import sys
from functools import cache

import numpy as np

import convspec
from convspec.analysis.space import SizeSpace
from convspec.dims import all_of, at_least, equal, evaluate, symbol
from convspec.execute.weights import random_weight, weight_shapes
from convspec.writers import keras as keras_writer
from convspec.writers import pytorch as pytorch_writer
from tests.support import ROOT

WRITERS = {"pytorch": pytorch_writer, "keras": keras_writer}


def defined(source):
    namespace = {"__name__": "generated"}
    exec(compile(source, "<generated>", "exec"), namespace)
    return namespace


def built(network, target):
    namespace = defined(WRITERS[target].write(network))
    if target == "keras":
        return namespace["build_model"]()
    return [value for value in namespace.values() if isinstance(value, type)][-1]().eval()


def runner(model, network, target, weights):
    """A function from arrays to arrays, in the target's layout."""
    carried = WRITERS[target].weights(network, weights)
    if target == "keras":
        from keras import ops, tree

        assert {layer.name for layer in model.layers if layer.weights} == carried.keys()
        for name, arrays in carried.items():
            model.get_layer(name).set_weights(arrays)
        return lambda arrays: tree.map_structure(ops.convert_to_numpy, model(arrays if len(arrays) > 1 else arrays[0]))
    import torch

    model.load_state_dict({name: torch.from_numpy(array) for name, array in carried.items()})
    model.requires_grad_(False)
    return lambda arrays: model(*map(torch.from_numpy, arrays))


def in_layout(array, network, target):
    if array.ndim < 3 or network.dialect.channels_last == (target == "keras"):
        return array
    return np.ascontiguousarray(np.moveaxis(array, 1, -1) if target == "keras" else np.moveaxis(array, -1, 1))


def random_weights(network):
    last = network.dialect.kernel_first
    return {
        name: random_weight(name, shape, int(np.prod(shape[:-1] if last else shape[1:])))
        for name, shape in weight_shapes(network.graph).items()
    }


def assert_same_values(network, target, samples=({},), model=None):
    weights = random_weights(network.with_settings(samples[0]))
    model = model or built(network, target)
    run = runner(model, network, target, weights)
    rng = np.random.default_rng(0)
    indices = any(node.type == "embedding" for node in network.graph.nodes)
    for sizes in samples:
        shapes = {name: [evaluate(n, sizes) for n in x.shape] for name, x in network.graph.inputs.items()}
        inputs = {
            name: rng.integers(0, 5, s) if indices else rng.standard_normal(s, np.float32) for name, s in shapes.items()
        }
        expected = convspec.run(network.with_settings(sizes), inputs, weights)
        results = run([in_layout(array, network, target) for array in inputs.values()])
        results = results if len(expected) > 1 else [results]
        for (name, wanted), result in zip(expected.items(), results, strict=True):
            wanted = in_layout(wanted, network, target)
            if not np.isfinite(wanted).all():  # a max pool over nothing but padding; TensorFlow has no -inf there
                break
            assert tuple(result.shape) == wanted.shape, f"{name} at {sizes}"
            tolerance = 1e-4 * np.abs(wanted).max() + 1e-5
            np.testing.assert_allclose(np.asarray(result), wanted, rtol=0, atol=tolerance, err_msg=f"{name} at {sizes}")
    return model


def assert_lint_clean(sources, folder):
    for number, source in enumerate(sources):
        (folder / f"model_{number}.py").write_text(source, encoding="utf-8")
    for command in (["check"], ["format", "--diff"]):
        ruff = [sys.executable, "-m", "ruff", *command, "--isolated", "--no-cache", "."]
        result = subprocess.run(ruff, cwd=folder, capture_output=True, text=True, check=False)
        assert result.returncode == 0, result.stdout + result.stderr


@cache
def zoo():
    paths = sorted((ROOT / "examples").glob("*.yaml"))
    specs = {path.stem: convspec.load(path) for path in paths if "\nconvspec:" in "\n" + path.read_text("utf-8")}
    return {name: network for name, network in specs.items() if convspec.shapes(network).ok}


def zoo_samples(network, least=33):
    """The network as written, and with its spatial sizes free if it can be built so, each with sizes to run at."""
    free = network.freed(expects=True)
    if free.graph.freed:
        yield network, [dict.fromkeys(network.graph.sizes, 1)]
        try:
            pytorch_writer.write(free)
        except convspec.ConvspecError:  # a dense layer after a flatten
            return
    space = SizeSpace(free.graph)
    spatial = [name for name in free.graph.sizes if name != "N"]
    large = [space.runs_as_meant, *(at_least(symbol(name), least) for name in spatial)]
    samples = [
        space.complete(all_of([*large, *(equal(symbol(name) % 2, odd) for name in spatial)]), {}) for odd in (0, 1)
    ]
    yield free, [sizes for sizes in samples if sizes] or [space.complete(space.runs, {})]
