"""Holds the PyTorch reader's rules against the sample and error inputs of PyTorch's own operator tests.

usage: python -m tools.compare_operators [--samples N] [OPERATOR ...]

Each sample is read once, with a free size on every axis of its float tensors. Then the requirements and the shapes are
held against real calls, at the sample's sizes and at others near them. So is the results' order in memory, for which
half of the samples get their inputs in another order. The reader gets no second witness.
"""

import argparse
import random
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

import convspec
from convspec import limits
from convspec.dims import evaluate
from convspec.dims.condition import holds
from convspec.readers.pytorch.inputs import GivenShape
from convspec.readers.pytorch.tensor import Traced, leaves, mapped

Point = Mapping[str, int]

_ABOUT_VALUES = re.compile(
    "singular|positive-definite|converge|Target .* out of bounds|expects (std|lambda|p|sigma)|distribution|probability"
)


def in_order(x: Any, order: list[int]) -> Any:
    """The same tensor, with its axes in this order in memory."""
    if order == sorted(order):
        return x
    return x.permute(order).clone(memory_format=torch.contiguous_format).permute([*map(order.index, range(x.ndim))])


class Sample(torch.nn.Module):
    """One call of an operator. Its dense float tensors are the inputs, and its other arguments stay as they are."""

    def __init__(self, function: Any, sample: Any) -> None:
        super().__init__()
        self.call = function, (sample.input, *sample.args), sample.kwargs
        tensors = {id(x): x for x in leaves(self.call[1:]) if isinstance(x, torch.Tensor)}.values()
        self.examples = [x for x in tensors if x.is_floating_point() and x.layout == torch.strided and x.ndim]
        self.examples = [x for x in self.examples if x.numel() and x.ndim <= limits.RANK]
        self.orders = [[*range(x.ndim)] for x in self.examples]
        """The order in memory that each input is given."""
        self.note_layouts = lambda *_: None
        """Gets what a path of the reader's assumed, and each result's strides with where they hold."""
        self.shapes = [[f"s{n}_{axis}" for axis in range(x.ndim)] for n, x in enumerate(self.examples)]
        self.sizes = {
            name: size
            for shape, x in zip(self.shapes, self.examples, strict=True)
            for name, size in zip(shape, x.shape, strict=True)
        }

    def forward(self, *inputs: Any) -> Any:
        given = dict(zip(map(id, self.examples), map(in_order, inputs, self.orders), strict=True))
        function, *arguments = self.call
        args, kwargs = mapped(arguments, lambda value: given.get(id(value), value))
        results = [y for y in leaves(function(*args, **kwargs)) if isinstance(y, torch.Tensor)]
        if isinstance(inputs[0], Traced):
            said = [(y.strides, y.strides_hold) if isinstance(y, Traced) else (None, False) for y in results]
            self.note_layouts(inputs[0].tracer.builder.assumed, said)
        return results

    def real(self, point: Point) -> list[Any] | Exception:
        """The results, or what PyTorch raises."""
        inputs = [
            x.flatten()[torch.arange(size.numel()) % x.numel()].view(size)  # its own values, which are valid ones
            for x, size in zip(self.examples, (torch.Size(map(point.get, s)) for s in self.shapes), strict=True)
        ]
        try:
            return self(*inputs)
        except Exception as error:
            return error

    def points(self, rng: random.Random) -> Iterator[Point]:
        """Its own sizes; then with one axis changed, and with all the axes of one size changed together."""
        yield self.sizes
        for name in rng.sample([*self.sizes], min(len(self.sizes), 4)):
            size = self.sizes[name]
            for changed in {1, size + 1, max(size - 1, 1)} - {size}:
                yield self.sizes | {name: changed}
                yield {other: changed if n == size else n for other, n in self.sizes.items()}


def judged(sample: Sample, rng: random.Random) -> tuple[str, str]:
    """`exact`, `partial` or `wrong`, and why."""
    types = (str(x.dtype).removeprefix("torch.") for x in sample.examples)
    inputs = [GivenShape(None, tuple(shape), dtype) for shape, dtype in zip(sample.shapes, types, strict=True)]
    paths: list[Any] = []
    sample.note_layouts = lambda *path: paths.append(path)
    graph = convspec.from_torch(sample, inputs).graph
    is_complete = not graph.unchecked
    for point in sample.points(rng):
        broken = next((each for each in graph.requirements if not holds(each.condition, point)), None)
        if not is_complete and not broken:
            continue
        real = sample.real(point)
        where = f"at {[[point[name] for name in shape] for shape in sample.shapes]}"
        if isinstance(real, Exception) and _ABOUT_VALUES.search(str(real)):
            continue
        if isinstance(real, Exception):
            if is_complete and not broken:
                return "wrong", f"{where} PyTorch raises {str(real)[:120]!r}"
        elif broken:
            return "wrong", f"{where} PyTorch runs it, and convspec says: {broken.need.message}"
        elif is_complete:
            said = [(tuple(evaluate(n, point) for n in y.shape), y.dtype) for y in graph.outputs.values()]
            given = [(tuple(y.shape), str(y.dtype).removeprefix("torch.")) for y in real]
            if not set(given) <= set(said):
                return "wrong", f"{where} PyTorch gives {given}, and convspec {said}"
            for y, strides in strides_at(point, paths, real):
                if y.numel() and any(n > 1 and a != b for n, a, b in zip(y.shape, y.stride(), strides, strict=True)):
                    return (
                        "wrong",
                        f"{where} in the orders {sample.orders}, the strides are {y.stride()}, not {strides}",
                    )
    return ("exact", "") if is_complete else ("partial", graph.unchecked[0])


def strides_at(point: Point, paths: list[Any], results: list[Any]) -> Iterator[tuple[Any, list[int]]]:
    """Each real result whose strides the reader claims to know at these sizes, with those."""
    for assumed, said in paths:
        if all(n in assumed.domains[name] for name, n in point.items()) and all(holds(x, point) for x in assumed.ties):
            for y, (strides, hold) in zip(results, said, strict=False):
                if strides is not None and y.layout == torch.strided and holds(hold, point):
                    yield y, [evaluate(step, point) for step in strides]


def samples_of(info: Any, most: int, rng: random.Random) -> Iterator[Sample]:
    torch.manual_seed(0)
    found = [*islice(info.sample_inputs_func(info, "cpu", torch.float32, False), 20 * most)]
    errors = [each.sample_input for each in info.error_inputs_func(info, "cpu")] if info.error_inputs_func else []
    for samples in (found, errors):
        usable = [each for sample in samples if "out" not in sample.kwargs and (each := Sample(info.op, sample)).sizes]
        for each in rng.sample(usable, min(len(usable), most)):
            if rng.random() < 0.5:
                each.orders = [rng.choice([rng.sample(x, len(x)), [*x[:1], *x[2:], *x[1:2]]]) for x in each.orders]
            yield each


def compared(names: list[str], most: int) -> Iterator[tuple[str, str, str]]:
    """For each operator, the worst verdict on any of its samples, and why."""
    from torch.testing._internal.common_methods_invocations import op_db

    for info in op_db:
        if (names and info.name not in names) or torch.float32 not in info.supported_dtypes("cpu"):
            continue
        name = f"{info.name}.{info.variant_test_name}".rstrip(".")
        rng, verdicts = random.Random(name), {}
        # The fused attention does not check its lengths, and reads past the end.
        with warnings.catch_warnings(action="ignore"), sdpa_kernel(SDPBackend.MATH):
            for sample in samples_of(info, most, rng):
                try:
                    verdict, reason = judged(sample, rng)
                except Exception as error:
                    verdict, reason = "wrong", f"convspec raises {error!r}"
                arguments = mapped(sample.call[1:], lambda x: [*x.shape] if isinstance(x, torch.Tensor) else x)
                verdicts.setdefault(verdict, f"{reason}; called with {arguments}")
        if verdicts:
            yield name, (worst := max(verdicts)), verdicts[worst]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("operators", nargs="*")
    parser.add_argument("--samples", type=int, default=20, help="of each kind, for each operator")
    args = parser.parse_args()
    count: Counter[str] = Counter()
    for name, verdict, reason in compared(args.operators, args.samples):
        count[verdict] += 1
        if verdict != "exact":
            print(f"{verdict:8}{name}: {reason[:400]}", flush=True)
    print(f"{count.total()} operators: {count['exact']} exact, {count['partial']} partial, {count['wrong']} wrong")
    return 1 if count["wrong"] else 0


if __name__ == "__main__":
    raise SystemExit(main())
