"""Random single layers against the real frameworks. `python -m tools.compare_layers --help` for a long run."""

import argparse
import importlib
import warnings
from collections import Counter
from contextlib import suppress
from random import Random

from tests.support.answers import difference
from tests.support.arrays import inputs_like
from tests.support.layer_cases import CLASSES, random_case
from tools.oracles import NoForm

FRAMEWORKS = ("pytorch", "keras", "onnx")


def ask(case):
    """The framework's answer, or the exception with which it refuses. Raises `NoForm`."""
    oracle = importlib.import_module(f"tools.oracles.with_{case.framework}")
    try:
        with warnings.catch_warnings(action="ignore"):
            answer = oracle.answer(case.entry, inputs_like(case.shapes, case.entry["type"]), case.channels_last)
    except NoForm:
        raise
    except Exception as error:
        return error
    return answer if all(y.size for y in answer.outputs) else ValueError("the output is empty")


def asked(cases):
    """Those of `cases` that the framework has a form for, each with its answer."""
    for case in cases:
        with suppress(NoForm):
            yield case, ask(case)


def answered(framework, family, count, seed=0):
    """`asked`, of random cases. A family with many options gets more."""
    random = Random(f"{framework} {family} {seed}")
    channels_last = None if framework == "keras" else False
    count *= 1 + len(CLASSES[family].declared)
    return asked(random_case(random, family, framework, channels_last) for _ in range(count))


def problem(case, answer):
    refused = isinstance(answer, Exception)
    found = difference(case.spec(), None) if refused else difference(case.spec(), *answer)
    reason = f" ({' '.join(str(answer).split())[:200]})" if refused else ""
    return found and f"{found}{reason}\n    {case}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("framework", choices=FRAMEWORKS)
    parser.add_argument("families", nargs="*", default=list(CLASSES))
    parser.add_argument("--count", type=int, default=50, help="cases for each option of each layer")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    tally = Counter()
    for family in args.families:
        for case, answer in answered(args.framework, family, args.count, args.seed):
            tally["refused" if isinstance(answer, Exception) else "ran"] += 1
            if found := problem(case, answer):
                tally["differ"] += 1
                print(f"{family}: {found}", flush=True)
    print(f"{args.framework}: {tally['ran']} ran, {tally['refused']} were refused, {tally['differ']} differ")
    return bool(tally["differ"])


if __name__ == "__main__":
    raise SystemExit(main())
