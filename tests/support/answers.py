"""Holds convspec against a framework's answer for one layer, live or recorded."""

import json

import numpy as np

import convspec
from tests.support.arrays import inputs_like


def difference(spec, outputs, weights=None, params=None, tolerance=2e-4):
    """What convspec does otherwise, or None. `outputs` is None if the framework refuses."""
    try:
        network = convspec.loads(json.dumps(spec))
    except convspec.NetworkError as error:
        return None if outputs is None else f"the framework runs it, but: {error}"
    report = convspec.shapes(network)
    if not report.ok:
        return None if outputs is None else f"the framework runs it, but: {report.diagnostics[0].message}"
    if any(found.need.rule == "runtime-disagrees" for found in network.graph.cautions):
        return None if outputs is not None else "the framework refuses it, and convspec only warns"
    if outputs is None:
        return "the framework refuses it"
    shapes = [tensor.shape for tensor in network.graph.outputs.values()]
    if shapes != [y.shape for y in outputs]:
        return f"the shapes are {shapes}, not {[y.shape for y in outputs]}"
    if network.graph.params != params:
        return f"there are {network.graph.params} parameters, not {params}"
    inputs = dict(zip(spec["inputs"], inputs_like(spec["inputs"].values(), spec["layers"][0]["type"]), strict=True))
    try:
        found = convspec.run(network, inputs, {f"layer.{name}": array for name, array in weights.items()})
    except convspec.NetworkError as error:
        return f"it does not run: {error}"
    for ours, theirs in zip(found.values(), outputs, strict=True):
        if ours.dtype != np.float32 or not np.allclose(ours, theirs, tolerance, tolerance, equal_nan=True):
            return f"the values are {ours.ravel()[:8]} ({ours.dtype}), not {theirs.ravel()[:8]}"
    return None
