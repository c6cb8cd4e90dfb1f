"""Prints the frameworks' answers that the tests without a framework read: `make layer-answers`."""

import json
from itertools import islice

from tests.support.layer_cases import CLASSES
from tools.compare_layers import FRAMEWORKS, answered, asked
from tools.corners import corners

_MOST_VALUES = 24


def chosen(framework):
    yield from asked(corners(framework))
    for family, cls in CLASSES.items():
        every = list(answered(framework, family, 10, "recorded"))
        refused = [pair for pair in every if isinstance(pair[1], Exception)]
        ran = [(case, answer) for case, answer in every if not isinstance(answer, Exception)]
        small = (pair for pair in ran if 1 < sum(y.size for y in pair[1].outputs) <= _MOST_VALUES)
        yield from islice(small, 1 + len(cls.declared))
        yield from refused[: 1 + len(cls.declared) // 2]


def line(case, answer):
    if isinstance(answer, Exception):
        return [*case, None]
    outputs = [[y.shape, [float(f"{value:.5g}") for value in y.ravel()]] for y in answer.outputs]
    weights = {name: array.shape for name, array in answer.weights.items()}
    return [*case, {"outputs": outputs, "weights": weights, "params": answer.params}]


if __name__ == "__main__":
    for framework in FRAMEWORKS:
        for case, answer in chosen(framework):
            print(json.dumps(line(case, answer), separators=(",", ":")))
