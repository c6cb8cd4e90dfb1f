"""The terms in which a layer says what it does to an axis. Receptive fields and causality are built from them."""

from __future__ import annotations

import math
from enum import Enum, auto
from fractions import Fraction
from typing import NamedTuple, TypeAlias

from convspec.layers.window import Window


class Reads(Enum):
    SAME = auto()
    """Each output reads the position that it is at."""
    ALL = auto()
    """Each output reads every position, of which there may be only one."""
    UNKNOWN = auto()


class Resample(NamedTuple):
    """Output o reads from `floor(o*ratio + low)` to `floor(o*ratio + high)`."""

    ratio: Fraction
    low: Fraction
    high: Fraction

    def reads(self, output: int) -> range:
        return range(math.floor(output * self.ratio + self.low), math.floor(output * self.ratio + self.high) + 1)


Move: TypeAlias = Reads | Window | Resample
