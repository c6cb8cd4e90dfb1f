"""Hunts for wrong verdicts: what convspec says of every size at once, against real runs size by size."""

import argparse
import json
from collections import Counter
from random import Random

import convspec
from convspec.dims import evaluate
from convspec.dims.condition import holds
from tests.support.branching_networks import grow, in_numpy
from tests.support.layer_cases import FRAMEWORKS

_SWEEP = 16


def points(random, probe):
    """Every small value of each size, moved with the others or alone, and some larger ones."""
    names = [name for name in probe if name != "N"]
    most = 20 if len(names) > 1 and "D" in names else 48
    found = [probe]
    for n in [*range(1, _SWEEP + 1), *random.sample(range(_SWEEP + 1, most + 1), 3)]:
        moved = random.choice([names, *([name] for name in names)])
        found.append(probe | dict.fromkeys(moved, n) | ({"N": random.randint(1, 3)} if "N" in probe else {}))
    return found + [{name: max(n + random.randint(-4, 8), 1) for name, n in probe.items()} for _ in range(4)]


def examine(grown, random, tally, run=in_numpy):
    """The first wrong verdict or formula, or None."""
    network = grown.network()
    report = convspec.sizes(network)
    graph, valid = report.graph, report.sizes
    exact = not report.unchecked and not valid.undecided
    tally["networks"] += 1
    tally["undecided"] += not exact
    formulas = {
        tensor.name: tensor.shape for node in graph.nodes for tensor in node.outputs if tensor.shape is not None
    }
    tried = points(random, grown.probe)
    # With fixed sizes another path through the rules is taken, so try a few that way too.
    fixed = random.sample(tried, 2)
    for sizes in tried:
        real = grown.shapes_at(sizes, run)
        tally["refused" if real is None else "ran"] += 1
        allowed = all(n in valid.values[name] for name, n in sizes.items()) and all(holds(t, sizes) for t in valid.ties)
        if (real is not None and not allowed) or (real is None and allowed and exact):
            return f"`sizes` {'allows' if allowed else 'rules out'} {sizes}"
        if sizes in fixed and convspec.shapes(network.with_settings(sizes)).ok != (real is not None):
            return f"`shapes` is wrong at {sizes}"
        for name, formula in formulas.items() if real else ():
            if (solved := tuple(evaluate(size, sizes) for size in formula)) != real[name]:
                return f"`{name}` is {real[name]} at {sizes}, but its formula {formula} gives {solved}"
    return None


def hunt(seeds, frameworks=FRAMEWORKS, run=in_numpy):
    """A tally, and an account of each network on which convspec is wrong."""
    tally, wrong = Counter(), []
    for seed in seeds:
        random = Random(seed)
        grown = grow(random, frameworks[seed % len(frameworks)], run)
        try:
            problem = examine(grown, random, tally, run) if grown.steps else None
        except Exception as error:
            problem = repr(error)
        if problem:
            wrong.append(f"seed {seed}: {problem}\n    {json.dumps(grown.spec())}")
            print(wrong[-1], flush=True)
    return tally, wrong


def main(**how):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="how many networks")
    parser.add_argument("--start", type=int, default=0, help="the first seed")
    args = parser.parse_args()
    tally, wrong = hunt(range(args.start, args.start + args.count), **how)
    print(f"{tally['networks']} networks ({tally['undecided']} undecided), {len(wrong)} wrong")
    print(f"{tally['ran']} sizes ran, and {tally['refused']} were refused")
    return bool(wrong)


if __name__ == "__main__":
    raise SystemExit(main())
