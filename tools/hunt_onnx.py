"""The hunt for ONNX files that convspec gets wrong: `python -m tools.hunt_onnx COUNT [SEED]`.

Each is a model of the operator tests with a number, a name, an operator or a few bytes changed. Checking it must
end without a traceback. If the answer is complete, it must be onnxruntime's at every small size, but for the
forms that ONNX forbids and onnxruntime lets through. docs/onnx.md lists those, and they are counted by name.
"""

import contextlib
import itertools
import multiprocessing
import random
import re
import sys
import tempfile
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import onnx

import convspec
from convspec.diagnostics import ConvspecError
from convspec.dims.condition import holds
from tests.support.onnx_cases import BY_VALUES, CASES, EDGES, OPEN
from tests.support.onnx_graphs import model, outcome, real_outcome, saved, session

SECONDS = 60
MODELS = [*CASES.values(), *EDGES.values(), *OPEN.values(), *(case[:2] for case in BY_VALUES.values())]
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
NUMBER, NAME, OPERATOR = r"(?<![\w.])-?\d+", r"\b[a-z]\d?\b(?=[,)])", r"(?<== )[A-Z]\w+"
FORBIDDEN = {  # by the layer's operator and the message
    "`GatherND` of other batch sizes": r"GatherND its batch sizes differ",
    "too few labels": r"Loss its `(labels|target)` is",
    "indices past their axis": r"Gather(ND|BlockQuantized) it takes position",
    "heads that do not divide": r"(Attention|RotaryEmbedding) \S+ features do not divide into",
    "a state that changes its shape": r"Scan its input 1 is",
    "a wrong axis of an empty tensor": r"CumSum (it names axis|its `axis`)",
    "a `num_outputs` of -1": r"Split .* a `num_outputs` of",
}


def mutated(rng, text):
    pattern = rng.choice([NUMBER, NUMBER, NUMBER, NAME, OPERATOR])
    if not (found := list(re.finditer(pattern, text))):
        return text
    old = rng.choice(found)
    if pattern == NUMBER:
        new = rng.choice([int(old[0]) + 1, int(old[0]) - 1, rng.randrange(-3, 9)])
    else:
        new = rng.choice(OPERATORS if pattern == OPERATOR else [each[0] for each in found])
    return f"{text[: old.start()]}{new}{text[old.end() :]}"


def damaged(rng, data):
    data = bytearray(data)
    for place in rng.sample(range(len(data)), rng.randint(1, 3)):
        data[place] = rng.choice([rng.randrange(256), rng.randrange(8), data[place] ^ 1])
    return data


def forbidden_form(path, graph, sizes):
    """The name of the form for which convspec refuses these sizes, if the manual lists it."""
    if failed := next((each for each in graph.requirements if not holds(each.condition, sizes)), None):
        operator = next((node.op_type for node in onnx.load(path).graph.node if failed.layer in node.output), "")
        text = f"{operator} {failed.need.message}"
        return next((name for name, words in FORBIDDEN.items() if re.search(words, text)), None)
    return None


def verdict(path, *, compare, pipe):
    """Sends what it has got to, so that a crash of onnxruntime is not taken for convspec's."""
    try:
        network = convspec.load(path)
        report, _ = convspec.check(network), str(convspec.sizes(network))
        graph = network.graph
    except ConvspecError:
        return "refused"
    if not compare or graph.unchecked or report.status == "partial":
        return "read"
    pipe.send("onnxruntime crashed")
    try:
        opened = session(path)
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error):  # it has no kernel for these element types
            return "read"
        return f"WRONG: it is ok, but {error}" if report.ok else "agreed"
    # An input that is read as a weight gets no feed, and zeros may not suit a size that depends on values.
    if len(opened.get_inputs()) > len(graph.inputs) or graph.value_sizes:
        return "read"
    answer = "agreed"
    for point in itertools.product(range(1, 6), repeat=len(graph.sizes)):
        sizes = dict(zip(graph.sizes, point, strict=True))
        # An input may be a divisor or an index, so it is enough that zeros or ones run.
        real = real_outcome(opened, graph, sizes) or real_outcome(opened, graph, sizes, np.ones)
        if (said := outcome(graph, sizes)) != real:
            if not (name := forbidden_form(path, graph, sizes)):
                return f"WRONG at {sizes}: {said}, but onnxruntime gives {real}"
            answer = f"differed as listed ({name})"
    return answer


def in_a_process(function):
    def run():
        try:
            far.send(function(pipe=far))
        except Exception:
            far.send(f"WRONG: {traceback.format_exc(-3)}")

    near, far = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=run)
    process.start()
    process.join(SECONDS)
    process.kill()
    answer = "WRONG: no answer"
    while near.poll():
        answer = near.recv()
    return answer


def main(count, seed=0):
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder:
        write = partial(saved, Path(folder, "net.onnx"))
        convspec.sizes(convspec.load(model(write, *MODELS[0])))  # each process then has the imports
        convspec.check(convspec.load(model(write, *MODELS[0])))
        for number in range(seed, seed + count):
            rng = random.Random(number)
            inputs, nodes, *opset = rng.choice(MODELS)
            text = f"{inputs}|{nodes}"
            for _ in range(changes := rng.choice([0, 1, 1, 2, 2])):
                text = mutated(rng, text)
            with contextlib.suppress(onnx.parser.ParseError, SyntaxError, ValueError):
                path = model(write, *text.split("|"), *opset)
                if not changes:
                    path.write_bytes(damaged(rng, path.read_bytes()))
                answer = in_a_process(partial(verdict, path, compare=bool(changes)))
                if answer.startswith("WRONG"):
                    print(f"{number}: {text}\n  {answer}", flush=True)
                counts["wrong" if answer.startswith("WRONG") else answer] += 1
    print(", ".join(f"{n} {answer}" for answer, n in counts.most_common()))
    return bool(counts["wrong"])


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
