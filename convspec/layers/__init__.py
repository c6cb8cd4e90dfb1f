"""Layers, and everything that a plugin needs to add one."""

from convspec.layers import options
from convspec.layers.arrays import Array, Refused, Weights, np
from convspec.layers.axes import REDUCED, UNKNOWN, AxisMap
from convspec.layers.base import Alias, Layer, Pointwise
from convspec.layers.needs import Needs
from convspec.layers.options import option
from convspec.layers.window import Window

__all__ = [
    "REDUCED",
    "UNKNOWN",
    "Alias",
    "Array",
    "AxisMap",
    "Layer",
    "Needs",
    "Pointwise",
    "Refused",
    "Weights",
    "Window",
    "np",
    "option",
    "options",
]
