"""Random branching networks over every built-in layer. They are grown by running them, never by a shape rule."""

import json
from typing import NamedTuple

import numpy as np

import convspec
from convspec.execute.run import REFUSALS
from convspec.layers import Needs
from convspec.layers.needs import NoShape
from convspec.layers.options import OptionError
from tests.support.layer_cases import CLASSES, MERGES, dialect_of, family_of, header, options_of, random_entry

_WINDOWS = ("conv", "conv", "max_pool", "avg_pool", "depthwise_conv", "separable_conv", "pixel_unshuffle")
_WIDENING = ("upsample", "upsample", "conv_transpose", "conv_transpose", "pixel_shuffle", "pad")
_SINGLE = [family for family in CLASSES if family not in (*MERGES, "opaque")]  # `opaque` leaves no verdict
_SIZED = (*_WINDOWS, *_WIDENING, "crop", "slice", "split", "reshape", "flatten", "permute", "adaptive_avg_pool")
_MOST_VALUES = 40_000
_TRIES = 12


class Step(NamedTuple):
    entry: dict
    layer: object

    def inputs(self, arrays):
        found = [arrays[name] for name in (*self.entry["from"], self.entry.get("like")) if name]
        return [np.zeros_like(found[0])] if self.entry["type"] == "embedding" else found  # valid indices

    def named(self, outputs):
        name = self.entry["name"]
        return {f"{name}.{index}": y for index, y in enumerate(outputs)} if len(outputs) > 1 else {name: outputs[0]}


class Grown(NamedTuple):
    framework: str | None
    channels_last: bool
    input: list
    """A name stands for a free size."""
    probe: dict
    """Sizes at which it runs."""
    steps: list

    def spec(self):
        layers = [step.entry for step in self.steps]
        return {**header(self.framework, self.channels_last), "input": self.input, "layers": layers}

    def network(self):
        return convspec.loads(json.dumps(self.spec()))

    def shapes_at(self, sizes, run=None):
        """Every tensor's real shape, or None if some layer refuses."""
        arrays = {"input": np.zeros([sizes.get(n, n) for n in self.input], np.float32)}
        for step in self.steps:
            if (outputs := (run or in_numpy)(step, step.inputs(arrays))) is None:
                return None
            arrays |= step.named(outputs)
        return {name: array.shape for name, array in arrays.items()}


def in_numpy(step, arrays):
    try:
        shapes = step.layer.weights(*(array.shape for array in arrays))
        with np.errstate(all="ignore"):
            y = step.layer.forward({name: np.ones(shape, np.float32) for name, shape in shapes.items()}, *arrays)
    except REFUSALS:
        return None
    outputs = y if isinstance(y, list) else [y]
    return outputs if all(output.size for output in outputs) else None


def grow(random, framework, run=in_numpy):
    """`run` decides which layers are kept."""
    channels_last = (framework == "keras") != (run is in_numpy and random.random() < 0.15)
    space = random.choice(["H", "HW", "HW", "HH", "HH", ["H", 8], "DHH", [4, "H", "W"]])
    batch, channels = random.choice([1, 2, "N"]), random.choice([1, 2, 4])
    shape = [batch, *space, channels] if channels_last else [batch, channels, *space]
    lengths = [6, 8, 9, 12] if len(space) == 3 else [8, 11, 12, 13, 16, 17, 18, 20, 24]
    probe = {n: 2 if n == "N" else random.choice(lengths) for n in shape if isinstance(n, str)}
    grower = _Grower(random, Grown(framework, channels_last, shape, probe, []), run)
    tip, length = "input", random.randint(4, 10)
    for _ in range(4 * length):
        if len(grower.grown.steps) < length:
            tip = random.choice([grower.plain, grower.plain, grower.detour, grower.detour, grower.rejoin])(tip) or tip
    return grower.grown


class _Grower:
    def __init__(self, random, grown, run):
        self.random, self.grown, self.run = random, grown, run
        self.dialect = dialect_of(grown.framework, grown.channels_last)
        self.arrays = {"input": np.zeros([grown.probe.get(n, n) for n in grown.input], np.float32)}

    def space(self, array):
        return array.shape[1:-1] if self.grown.channels_last else array.shape[2:]

    def add(self, families, *sources, like=None, wanted=lambda y: True, tries=_TRIES):
        """Add a layer of one of these families that runs, and give the name of its output; None if none is found."""
        x = self.arrays[sources[0]]
        for _ in range(tries):
            family = self.random.choice(families)
            if CLASSES[family].spatial and not 3 <= x.ndim <= 5:
                continue
            entry = random_entry(self.random, family, x.shape, self.grown.channels_last)
            if like:
                entry = {key: value for key, value in entry.items() if key not in CLASSES[family].one_of}
            if like or "like" in entry:
                entry["like"] = like or self.random.choice(list(self.arrays))
            entry |= {"name": f"n{len(self.grown.steps)}", "from": list(sources)}
            step = Step(entry, self.built(entry, x.ndim - 2))
            outputs = step.layer and self.run(step, step.inputs(self.arrays))
            if outputs and outputs[0].size < _MOST_VALUES and outputs[0].ndim > 1 and wanted(outputs[0]):
                if len(outputs) == 1 and family == "split":
                    continue
                self.grown.steps.append(step)
                self.arrays |= step.named(outputs)
                return self.random.choice(list(step.named(outputs)))
        return None

    def built(self, entry, rank):
        """The layer, unless its framework refuses it whatever the sizes: single layers' tests cover that."""
        need = Needs()
        try:
            layer = CLASSES[family_of(entry)](self.dialect, max(rank, 0), **options_of(entry))
            layer.check(need)
        except (OptionError, NoShape):
            return None
        inner_axes = family_of(entry) == "layer_norm" and entry.get("axes", [-2, -1]) != [-2, -1]
        return None if need.found or (inner_axes and self.grown.framework in ("pytorch", "onnx")) else layer

    def plain(self, tip):
        return self.add([self.random.choice(self.random.choice([_SINGLE, _SIZED]))], tip)

    def detour(self, start):
        """Leave `start`, come back to its size at the probe, and merge with it."""
        if not (tip := self.add(_WINDOWS, start)):
            return None
        if self.random.random() < 0.3:
            tip = self.random.choice([self.plain, self.detour])(tip) or tip
        target = self.space(self.arrays[start])
        if self.space(self.arrays[tip]) != target:
            back = self.add(_WIDENING, tip, wanted=lambda y: self.space(y) == target, tries=5 * _TRIES)
            if not back and self.random.random() < 0.6:
                start = self.add(["crop"], start, like=tip, tries=1) or start
            else:
                tip = back or self.add(["upsample"], tip, like=start) or tip
        return self.add([*MERGES, "concat", "add", "add"], *self.random.sample([start, tip], 2)) or tip

    def rejoin(self, tip):
        return self.add(MERGES, tip, self.random.choice(list(self.arrays)), tries=3)
