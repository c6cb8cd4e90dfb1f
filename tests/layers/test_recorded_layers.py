"""Shapes, values, parameter counts and refusals against answers recorded from the real frameworks."""

import json
from collections import defaultdict

import numpy as np
import pytest

from tests.support import ROOT
from tests.support.answers import difference
from tests.support.arrays import weight_like
from tests.support.layer_cases import Case, family_of

RECORDED = defaultdict(list)
for line in (ROOT / "tests" / "data" / "layer_answers.jsonl").read_text().splitlines():
    *fields, answer = json.loads(line)
    RECORDED[fields[0]].append((Case(*fields), answer))


def differs(case, answer, move=lambda weight: weight):
    if answer is None:
        return difference(case.spec(), None)
    outputs = [np.reshape(values, shape) for shape, values in answer["outputs"]]
    weights = {name: move(weight_like(name, shape)) for name, shape in answer["weights"].items()}
    return difference(case.spec(), outputs, weights, answer["params"])


@pytest.mark.parametrize("framework", ["pytorch", "keras", "onnx"])
def test_each_framework(framework):
    assert len(RECORDED[framework]) > 200
    assert [(case, found) for case, answer in RECORDED[framework] if (found := differs(case, answer))] == []


def test_with_no_framework_the_numbers_are_pytorchs():
    def departs_on_purpose(case):
        """docs/frameworks.md lists these."""
        family, (shape, *_) = family_of(case.entry), case.shapes
        return (
            (family.startswith("pixel_") and len(shape) != 4)
            or (family == "squeeze" and any(shape[axis] != 1 for axis in case.entry.get("axes", ())))
            or (family == "avg_pool" and "same" in str(case.entry.get("padding")))
            or (case.entry["type"].endswith("softmax") and len(shape) == 3 and "axis" not in case.entry)
        )

    cases = [(case, answer) for case, answer in RECORDED["pytorch"] if answer and not departs_on_purpose(case)]
    assert len(cases) > 150
    assert [(case, found) for case, answer in cases if (found := differs(case._replace(framework=None), answer))] == []


def test_with_no_framework_same_is_kerass():
    def in_pytorchs_order(weight):
        return np.moveaxis(weight, (-1, -2), (0, 1)) if weight.ndim > 1 else weight

    cases = [
        (case._replace(framework=None), answer)
        for case, answer in RECORDED["keras"]
        if answer and case.entry.get("padding") == "same" and "activation" not in case.entry
        if family_of(case.entry) in ("conv", "conv_transpose", "max_pool", "avg_pool")
    ]
    assert len(cases) > 10
    assert [(case, found) for case, answer in cases if (found := differs(case, answer, in_pytorchs_order))] == []
