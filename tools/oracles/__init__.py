"""One layer of a spec, run by a real framework with that framework's own defaults and weight shapes.

Each module has `answer(entry, arrays, channels_last)`. It raises `NoForm` where the framework has nothing to
say, and anything else where the framework refuses. None of them imports convspec.
"""

import re
from typing import NamedTuple

from tests.support.arrays import weight_like


class NoForm(Exception):
    """The framework has no such layer, and no one obvious way to build it."""


class Answer(NamedTuple):
    outputs: list
    weights: dict
    params: int


class Entry:
    """A layer's options, and the weights that the framework asked for."""

    def __init__(self, entry, rank):
        self.family = re.sub(r"\dd$", "", entry["type"])
        self.options = entry
        self.rank = rank
        self.weights = {}

    def get(self, key, default=None):
        return self.options.get(key, default)

    def given(self, *same, **renamed):
        """Only the options that were set, under the framework's names, so that its defaults apply."""
        names = {key: key for key in same} | renamed
        return {theirs: self.options[key] for key, theirs in names.items() if key in self.options}

    def only(self, **renamed):
        """`given`, for a layer that is found by its name: there is no form for any other option."""
        only_if(self.options.keys() <= {"type", "name", "from", *renamed})
        return self.given(**renamed)

    def each(self, key, default=1):
        value = self.get(key, default)
        return list(value) if isinstance(value, list) else [value] * self.rank

    def weight(self, name, shape):
        self.weights[name] = weight_like(name, tuple(shape))
        return self.weights[name]

    def pairs(self, space, key="padding", stride=1):
        """Padding as numbers, by the format's own table."""
        padding = self.get(key, "valid")
        if not isinstance(padding, str):
            return [pair if isinstance(pair, list) else [pair, pair] for pair in self.each(key)]
        found = []
        for n, k, s, d in zip(
            space, self.each("kernel"), self.each("stride", stride), self.each("dilation"), strict=True
        ):
            reach = d * (k - 1)
            total = max((-(-n // s) - 1) * s + reach + 1 - n, 0)
            upper = [total // 2, total - total // 2]
            words = {"valid": [0, 0], "full": [reach, reach], "causal": [reach, 0], "same_lower": upper[::-1]}
            found.append(words.get(padding, upper))
        return found

    def border(self, space):
        """What a `pad` layer adds."""
        if "padding" in self.options:
            return self.pairs(space)
        return [[0, -n % m] for n, m in zip(space, self.each("to_multiple_of"), strict=True)]

    def kept(self, space, like):
        """The slices that a `crop` layer keeps."""
        if like is None:
            return [slice(a, max(n - b, 0)) for n, (a, b) in zip(space, self.pairs(space, "cropping"), strict=True)]
        require(all(m <= n for n, m in zip(space, like, strict=True)))
        return [slice((n - m) // 2, (n - m) // 2 + m) for n, m in zip(space, like, strict=True)]


def require(condition):
    """For what the format itself requires."""
    if not condition:
        raise ValueError("the format refuses this")


def only_if(condition):
    if not condition:
        raise NoForm
