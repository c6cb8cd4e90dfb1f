"""Fixed arrays for inputs and weights, so that a recorded answer need not hold them."""

import math

import numpy as np


def pattern(shape, step, period):
    return ((np.arange(math.prod(shape)) * step + 1) % period - period // 2).reshape(shape).astype(np.float32)


def inputs_like(shapes, layer_type=""):
    if layer_type == "embedding":
        return [np.abs(pattern(shape, 3, 7)) for shape in shapes]
    return [pattern(shape, 7 + 3 * index, 23) * 0.75 + 0.125 for index, shape in enumerate(shapes)]


def weight_like(name, shape):
    if name.endswith("running_var"):
        return np.abs(pattern(shape, 2, 5)) / 64 + 1 / 128  # small, so that a wrong epsilon shows
    return pattern(shape, 5, 7) / 2 if name.endswith("weight") else pattern(shape, 3, 5) + 0.5
