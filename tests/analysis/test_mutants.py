"""Specs with several slips at once get findings, never an internal fault or a disagreement with the executor."""

import json
import random
from collections import Counter

import pytest

from tests.support.commands import run
from tests.support.networks import random_branching

COMMANDS = (("sizes", "--near", "50"), ("shapes",), ("draw", "--format", "mermaid"), ("convert", "--to", "pytorch"))


def mutate(spec, rng):
    layers = spec["layers"]
    layer = rng.choice(layers)
    numbers = [key for key, value in layer.items() if type(value) is int] or ["repeat"]
    match rng.randrange(9):
        case 0:
            layer["expect"] = ["_", 2, rng.choice([8, "H", "H // 2", "H - 2"])]
        case 1:
            spec["sizes"] = {"H": rng.choice([16, {"min": 9}, {"multiple_of": 6}, {"min": 4, "max": 30}])}
        case 2:
            spec.update(rng.choice([{"causal": True}, {"framework": "pytorch"}, {"framework": "onnx"}]))
        case 3:
            layer[rng.choice(numbers)] = rng.choice([0, 1, 5, "channels", "H"])
        case 4:
            layer[rng.choice(numbers)] = "u"
            spec["unknowns"] = {"u": {"min": 0, "max": 4}}
        case 5:
            layer.update(rng.choice([{"repeat": 0}, {"repeat": 2}, {"when": False}, {"when": "H > 8"}]))
        case 6:
            layers.append({"type": rng.choice(["add", "concat", "matmul"]), "from": ["input", "prev"]})
        case 7:
            layers += [{"type": "flatten"}, {"type": "dense", "units": 3, "in_features": rng.choice([48, 99])}]
        case 8:
            layers.append({"type": "reshape", "shape": rng.choice([[-1, 16], ["_", -1, 4]])})


@pytest.mark.parametrize("seed", range(4))
def test_mutants(seed, tmp_path):
    rng, path, statuses = random.Random(seed), tmp_path / "net.json", Counter()
    for _ in range(30):
        spec = {"convspec": 1, "input": [rng.choice([1, "N"]), 2, "H"], "layers": random_branching(rng)}
        for _ in range(rng.randint(1, 3)):
            mutate(spec, rng)
        path.write_text(json.dumps(spec, indent=1))
        settings = rng.choice([(), ("--set", f"H={rng.randint(1, 40)}")])
        for name, *words in (("solve" if "unknowns" in spec else "verify",), rng.choice(COMMANDS)):
            status, printed = run(name, path, *words, *settings)
            assert status < 2 and "executor-disagrees" not in printed, (spec, name, settings, printed)
            statuses[status] += 1
    assert statuses[0] and statuses[1]
