"""Random options for every built-in layer: mostly ones that fit the input, and some that do not."""

import math
import re
from typing import NamedTuple

from convspec.layers.activations import ACTIVATIONS
from convspec.layers.dialects import DIALECTS, GENERIC
from convspec.layers.options import REQUIRED, Amounts, Choice, Flag, Integer, ListOf, Number, OrNull, PerAxis
from convspec.layers.registry import builtin_layers

FRAMEWORKS = (None, "pytorch", "keras", "onnx")
CLASSES = {cls.name.replace("{n}d", ""): cls for cls in builtin_layers()}
"""By family: `conv` stands for `conv1d`, `conv2d` and `conv3d`."""
MERGES = tuple(family for family, cls in CLASSES.items() if cls.arity[1] != 1 and not cls.on_trust)


class Case(NamedTuple):
    framework: str | None
    channels_last: bool
    shapes: list
    entry: dict
    """The layer as a spec has it, without its `from`. A `like` names the last input."""

    def spec(self):
        inputs = {f"x{index}": list(shape) for index, shape in enumerate(self.shapes)}
        sources = [name for name in inputs if name != self.entry.get("like")]
        layers = [{"name": "layer", **self.entry, "from": sources}]
        return {**header(self.framework, self.channels_last), "inputs": inputs, "layers": layers}


def header(framework, channels_last):
    layout = "channels_last" if channels_last else "channels_first"
    return {"convspec": 1, **({"framework": framework} if framework else {}), "layout": layout}


def dialect_of(framework, channels_last):
    return DIALECTS.get(framework, GENERIC)._replace(channels_last=channels_last)


def family_of(entry):
    return re.sub(r"\dd$", "", entry["type"])


def options_of(entry):
    """The options as a layer's class takes them."""
    return {
        key: True if key == "like" else value for key, value in entry.items() if key not in ("type", "name", "from")
    }


def random_case(random, family, framework, channels_last=None):
    if channels_last is None:
        channels_last = (framework == "keras") != (random.random() < 0.25)
    rank = random.choice([1, 2, 2, 3] if CLASSES[family].spatial else [-1, 0, 0, 1, 1, 2, 2, 2, 3])
    space = [random.choice([1, 2, 3, 4, 5, 6, 7, 8, 9, 12][: 12 - 2 * rank]) for _ in range(rank)]
    batch, channels = random.choice([1, 2]), random.choice([1, 2, 3, 4, 6, 8])
    shape = ([batch, *space, channels] if channels_last else [batch, channels, *space])[: rank + 2]
    entry = random_entry(random, family, shape, channels_last)
    shapes = [shape]
    if family in MERGES or "like" in entry:
        shapes += [
            _partner(random, shape, family) for _ in range(2 if family in ("concat", "add") and space == [2] else 1)
        ]
    if "like" in entry:
        entry["like"] = "x1"
    return Case(framework, channels_last, shapes, entry)


def _partner(random, shape, family):
    other = [random.choice([n] * 6 + [1, 1, max(n - 1, 1), max(n - 3, 1), n + 1]) for n in shape]
    if family == "matmul":
        other[-2:] = other[-2:][::-1]
    if len(other) > 1 and random.random() < 0.2:
        other = random.choice([other[1:], [other[0], other[-1]], other[-1:]])
    return other


def random_entry(random, family, shape, channels_last):
    draw = _Draw(random, shape, channels_last)
    options = getattr(draw, family)() if hasattr(draw, family) else draw.declared(CLASSES[family])
    name = CLASSES[family].name.format(n=draw.rank)
    return {"type": name} | {key: value for key, value in options.items() if value is not None}


def random_value(random, kind, shape):
    """A value of this kind of option, which may well not fit the input."""
    return _Draw(random, shape, False).value(kind)


class _Draw:
    """A method for each family whose options are best drawn to fit the input. None leaves an option out."""

    def __init__(self, random, shape, channels_last):
        self.random, self.shape, self.rank = random, list(shape), len(shape) - 2
        self.channels = shape[-1 if channels_last or len(shape) == 1 else 1]

    def pick(self, *values):
        return self.random.choice(values)

    def maybe(self, *values, chance=0.4):
        return self.pick(*values) if self.random.random() < chance else None

    def each(self, *values):
        return self.pick(self.pick(*values), [self.pick(*values) for _ in range(self.rank)])

    def near(self, size):
        return self.pick(size, size, size, size + 1, 1)

    def axis(self, extra=0):
        rank = len(self.shape) + extra
        return rank if self.random.random() < 0.05 else self.random.randrange(-rank, rank)

    def axes(self, extra=0):
        return [self.axis(extra) for _ in range(self.pick(1, 1, 2))]

    def divisor(self, count):
        return self.pick(*[n for n in range(1, min(count, 8) + 1) if count % n == 0] * 3, 2, 3)

    def amounts(self):
        pairs = [[self.pick(0, 1, 2, 3), self.pick(0, 1, 2)] for _ in range(self.rank)]
        return self.pick(self.each(0, 1, 1, 2), self.each(0, 1, 1, 2, 4), pairs)

    def value(self, kind):
        match kind:
            case PerAxis():
                return self.each(*(self.value(kind.item) for _ in range(3)))
            case ListOf():
                return [self.value(kind.item) for _ in range(self.pick(1, 2))]
            case OrNull():
                return self.value(kind.item)
            case Integer():
                return self.axis() if kind.minimum is None else kind.minimum + self.pick(0, 1, 2)
            case Number():
                return self.pick(0.25, 0.5, 2)
            case Flag():
                return self.pick(True, False)
            case Choice():
                return self.pick(*kind.choices)
            case Amounts():
                return self.amounts()
        return True

    def declared(self, cls):
        """For any other family: values that go by nothing but the options' kinds."""
        chosen = self.pick(*cls.one_of) if cls.one_of else None
        options = {}
        for key, option in cls.declared.items():
            needed = key == chosen or option.default is REQUIRED
            if needed or (key not in cls.one_of and self.random.random() < 0.5):
                options[key] = self.value(option.kind)
        return options

    def window(self, dilated=0.25):
        word = self.pick("valid", "same", "same", "same", "same_upper", "same_lower", "full", "causal")
        return {
            "kernel": self.each(1, 2, 2, 3, 3, 4, 5),
            "stride": self.maybe(self.each(1, 2, 2, 3), self.each(1, 2, 4, 5), chance=0.55),
            "dilation": self.maybe(self.each(1, 2, 3), chance=dilated),
            "padding": self.maybe(word, self.amounts(), chance=0.8),
        }

    def filtering(self):
        return self.window() | {
            "bias": self.maybe(True, False),
            "in_channels": self.maybe(self.near(self.channels), chance=0.1),
            "activation": self.maybe(*ACTIVATIONS, chance=0.15),
        }

    def mode(self):
        return self.maybe("zeros", "reflect", "replicate", "circular", chance=0.3)

    def grouped(self):
        groups = self.maybe(self.divisor(self.channels), chance=0.3)
        return {"groups": groups, "filters": self.near((groups or 1) * self.pick(1, 2))}

    def conv(self):
        return self.filtering() | self.grouped() | {"padding_mode": self.mode()}

    def depthwise_conv(self):
        filters = self.maybe(self.channels, chance=0.1)
        return self.filtering() | {"multiplier": self.maybe(1, 2), "padding_mode": self.mode(), "filters": filters}

    def separable_conv(self):
        return self.depthwise_conv() | {"filters": self.pick(1, 2, 3)}

    def conv_transpose(self):
        return self.filtering() | self.grouped() | {"output_padding": self.maybe(self.each(0, 0, 1, 1, 2))}

    def max_pool(self):
        return self.window(0.2) | {"ceil_mode": self.maybe(True, True, False)}

    def avg_pool(self):
        return self.max_pool() | {"count_include_pad": self.maybe(True, False)}

    def adaptive_avg_pool(self):
        return {"size": self.pick(self.each(1, 2, 2, 3, 4, 7), [self.pick(2, 3, None) for _ in range(self.rank)])}

    adaptive_max_pool = adaptive_avg_pool

    def pad(self):
        amount = self.pick(
            {"padding": self.amounts()}, {"padding": self.amounts()}, {"to_multiple_of": self.each(2, 3, 8)}
        )
        return amount | {"mode": (mode := self.mode() or self.mode()), "value": None if mode else self.maybe(-2, 0.5)}

    def crop(self):
        return self.pick({"cropping": self.amounts()}, {"like": True})

    def upsample(self):
        scale = self.pick(
            self.each(1, 2, 2, 3), self.each(2, 3), self.each(0.5, 1.5, 2), self.each(0.35, 1.1, 1.4, 2.1)
        )
        target = self.pick({"scale": scale}, {"scale": scale}, {"size": self.each(1, 2, 5, 6, 7, 11)}, {"like": True})
        linear = ("linear", "bilinear", "trilinear")
        mode = self.maybe("nearest", *[linear[min(self.rank, 3) - 1]] * 6, self.pick(*linear), chance=0.6)
        return target | {"mode": mode, "align_corners": self.maybe(True, True, False, chance=0.4 if mode else 0.05)}

    def pixel_shuffle(self):
        return {"factor": self.pick(1, 2, 2, 2, 2, 3)}

    pixel_unshuffle = pixel_shuffle

    def concat(self):
        return {"axis": self.maybe(self.axis())}

    softmax = log_softmax = concat

    def split(self):
        axis = self.maybe(self.axis())
        length = self.channels if axis in (None, len(self.shape)) else self.shape[axis]
        first = self.random.randint(1, max(length - 1, 1))
        sizes = [first, self.near(max(length - first, 1))]
        pieces = self.pick({"parts": self.divisor(length)}, {"sizes": sizes}, {"chunks": self.pick(2, 3, 4)})
        return {"axis": axis} | pieces

    def flatten(self):
        return {"axis": self.maybe(self.axis(), chance=0.3)}

    def reshape(self):
        count = math.prod(self.shape[1:])
        part = self.divisor(count)
        exact = [self.shape[0], part, max(count // part, 1)]
        shape = self.pick([None, -1], [None, None, -1], [None, part, -1], [-1, part], [0, -1, part, 1], exact)
        return self.pick(
            {"shape": shape}, {"shape": shape}, {"target_shape": self.pick([part, -1], [0, -1], exact[1:])}
        )

    def permute(self):
        axes = [0, *self.random.sample(range(1, len(self.shape)), len(self.shape) - 1)]
        if axes[1:] and self.maybe(True, chance=0.3):
            return {"dims": axes[1:]}
        return {"axes": self.pick(axes, axes, axes, axes[::-1], [axis - len(axes) for axis in axes], [0, *axes[:-1]])}

    def slice(self):
        start, stop = (self.maybe(-9, -3, -2, -1, 0, 1, 2, 3, 5, 20, chance=0.6) for _ in range(2))
        return {
            "axis": self.maybe(self.axis(), chance=0.8),
            "start": start,
            "stop": stop,
            "step": self.maybe(2, 3, -1, -2),
        }

    def squeeze(self):
        ones = [axis for axis, n in enumerate(self.shape) if n == 1]
        return {"axes": self.maybe(self.axes(), ones[-1:] or None, ones or None, chance=0.8)}

    def unsqueeze(self):
        return {"axes": self.axes(1)}

    def channel_shuffle(self):
        return {"groups": self.divisor(self.channels)}

    def dense(self):
        checked = self.maybe(self.near(self.shape[-1]), chance=0.2)
        activation = self.maybe(*ACTIVATIONS)
        return {
            "units": self.pick(1, 2, 5),
            "bias": self.maybe(False),
            "in_features": checked,
            "activation": activation,
        }

    def embedding(self):
        return {"num_embeddings": self.pick(5, 7), "embedding_dim": self.pick(1, 3)}

    def opaque(self):
        return {"shape": self.maybe([None, 3], [None, None, None, 2], chance=0.7)}

    def norm(self):
        learned = self.pick(
            {}, {"affine": self.pick(True, False)}, {"scale": self.maybe(False), "center": self.maybe(False)}
        )
        return learned | {"eps": self.maybe(0.1, 0.5, chance=0.2)}

    def scale(self):
        return {"in_channels": self.maybe(self.near(self.channels), chance=0.2)}

    def batch_norm(self):
        return self.norm() | self.scale()

    instance_norm = batch_norm

    def group_norm(self):
        return self.batch_norm() | {"groups": self.maybe(*[self.divisor(self.channels)] * 3, -1, chance=0.95)}

    def layer_norm(self):
        last = [*self.shape[-self.pick(1, 2) : -1], self.near(self.shape[-1])]
        return self.norm() | self.pick({}, {"axes": self.axes()}, {"axes": [-2, -1]}, {"normalized_shape": last})

    def local_response_norm(self):
        numbers = {"alpha": self.maybe(0.5, chance=0.7), "beta": self.maybe(0.5), "k": self.maybe(2)}
        return {"size": self.pick(1, 2, 3, 3, 4, 5, 21)} | numbers

    def dropout(self):
        return {"rate": self.maybe(0.1, 0.1, 1, 50, chance=0.6)}

    def clip(self):
        return {"min": self.maybe(-1, 0.5, chance=0.8), "max": self.pick(1, 2.5)}

    def prelu(self):
        shared = [self.random.randint(1, max(self.rank + 1, 1))]
        return self.pick({}, {"num_parameters": self.near(self.channels)}, {"shared_axes": shared})

    def stored(self):
        return [self.near(n) for n in self.shape[-self.pick(1, 2, 3) :]]

    def arithmetic(self):
        operand = self.pick({"value": self.pick(2, 0.5)}, {"shape": self.stored()})
        return {"op": self.pick("add", "subtract", "multiply", "maximum"), "reverse": self.maybe(True)} | operand

    def constant(self):
        return {"shape": self.stored()}

    def expand(self):
        return {"shape": [self.pick(None, n, 3) for n in self.shape]}

    def math(self):
        return {"op": self.pick("abs", "erf", "sin", "cos")}

    def reduce(self):
        return {
            "op": self.pick("mean", "sum", "max", "min"),
            "axes": self.axes(),
            "keepdims": self.maybe(True, chance=0.6),
        }
