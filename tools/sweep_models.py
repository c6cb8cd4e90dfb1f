"""Holds `sizes` against real PyTorch on published models, and prints the share that is exact for each library.

usage: python -m tools.sweep_models [--all] [LIBRARY[:WORD] ...]

exact    the answer is complete, and PyTorch agrees at every size tried, on the outputs' shapes too
partial  it says that it is incomplete, and excludes no size that PyTorch ran
wrong    anything else that is an answer, or `check` finds an error in a model that runs
crash    there is no answer
unused   it takes tokens, or PyTorch cannot build it, or ran it at no size tried
"""

import argparse
import inspect
import multiprocessing
import random
import statistics
import time
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from io import StringIO
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

import torch

import convspec
from convspec.dims import evaluate
from convspec.dims.condition import holds
from convspec.readers.pytorch.outputs import flattened
from tools.model_zoo import LIBRARIES, Model

MOST_REAL_PARAMETERS = 150_000_000  # a larger model is built and run without data
SECONDS = 600


class Result(NamedTuple):
    verdict: str
    reason: str = ""
    seconds: float = 0


class _NeedsData(Exception):
    """A large model that keeps some tensors on the CPU cannot be run without data."""


def built(model: Model) -> Any:
    try:
        with torch.device("meta"):
            module = model.build()
        if sum(parameter.numel() for parameter in module.parameters()) > MOST_REAL_PARAMETERS:
            return module.eval()
    except Exception:  # its constructor needs real values
        pass
    return model.build().eval()


def real_shapes(module: Any, model: Model, point: Mapping[str, int]) -> list[tuple[int, ...]] | None:
    try:
        with torch.no_grad(), next(module.parameters()).device:
            result = module(torch.rand([point.get(size, size) for size in model.input]))
    except Exception as error:
        if "device meta" in str(error) or "unsupported scalarType" in str(error):  # the latter is `autocast("meta")`
            raise _NeedsData from error
        return None
    return [tuple(y.shape) for _, y in flattened(result) if isinstance(y, torch.Tensor)]


def points(model: Model, found: Any) -> Iterator[dict[str, int]]:
    """Seeded random sizes, and for each axis those on both sides of an edge of convspec's answer."""
    names, rng = [size for size in model.input if isinstance(size, str)], random.Random(model.name)
    usual = dict.fromkeys(names, model.usual)
    yield usual
    for step, most in [(1, 12), (1, 48), (1, model.usual), (8, model.usual), (32, model.usual)]:
        yield {name: rng.randrange(step, max(most, 64 if step > 1 else 0) + 1, step) for name in names}
    if found and all(found.values.values()):
        least = {name: found.values[name].min for name in names}
        if max(least.values()) <= 2 * model.usual:
            yield from (least, *(least | {name: least[name] + rng.choice([-1, 1])} for name in names))


def admits(found: Any, point: Mapping[str, int]) -> bool:
    """Whether `sizes` says that it runs, by accidental broadcasting or not."""
    return all(n in found.values[name] for name, n in point.items()) and all(holds(tie, point) for tie in found.ties)


def judged(model: Model) -> Result:
    try:
        module = built(model)
        inspect.signature(module.forward).bind(None)  # it takes one input
    except Exception as error:
        return Result("unused", repr(error))
    start = time.process_time()
    report = convspec.sizes(network := convspec.from_torch(module, input=model.input))
    seconds, found, ran = time.process_time() - start, report.sizes, False
    reason = next(
        iter([*(each.message for each in report.diagnostics if each.severity != "info"), *report.unchecked]), ""
    )
    if any(x.dtype == "int64" for x in report.graph.inputs.values()):
        return Result("unused", "it takes tokens")
    for point in (point for point in points(model, found) if all(point.values())):
        shapes = real_shapes(module, model, point)
        ran |= shapes is not None
        if found is None:
            continue
        admitted = admits(found, point)
        if shapes is not None and not admitted:
            return Result("wrong", f"it excludes {point}, which runs. {reason}", seconds)
        if report.ok and admitted:
            said = [tuple(evaluate(size, point) for size in y.shape) for y in report.graph.outputs.values()]
            if shapes is None or not set(shapes) <= set(said):
                return Result("wrong", f"at {point} it gives {said}, and PyTorch {shapes or 'fails'}", seconds)
    if not ran:
        return Result("unused", reason)
    if errors := [each.message for each in convspec.check(network).diagnostics if each.severity == "error"]:
        return Result("wrong", f"`check` says: {errors[0]}", seconds)
    return Result("exact", "", seconds) if report.ok else Result("partial", reason, seconds)


def _answer(model: Model, pipe: Connection) -> None:
    try:
        with redirect_stdout(StringIO()):
            pipe.send(judged(model))
    except _NeedsData:
        pipe.send(Result("unused", "it cannot run without data"))
    except Exception as error:
        pipe.send(Result("crash", repr(error)))


def judged_apart(model: Model) -> Result:
    """In a process of its own, which gives its memory back."""
    near, far = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=_answer, args=(model, far))
    process.start()
    far.close()
    try:
        return near.recv() if near.poll(SECONDS) else Result("crash", f"no answer in {SECONDS} s")
    except EOFError:
        return Result("crash", "its process died")
    finally:
        process.kill()
        process.join()


def one_of_each_family(models: list[Model]) -> list[Model]:
    """By its name, the smallest."""
    small = ("test", "atto", "pico", "nano", "xxs", "tiny", "_ti", "xs", "18", "b0", "_t", "small", "_s", "26", "50")

    def size(model: Model) -> int:
        return next((rank for rank, word in enumerate(small) if word in model.name), len(small))

    families = dict.fromkeys(model.family for model in models)
    return [min((model for model in models if model.family == family), key=size) for family in families]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("libraries", nargs="*", default=list(LIBRARIES))
    parser.add_argument("--all", action="store_true", help="every model, and not one of each family")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    faults = 0
    for library, _, words in (each.partition(":") for each in args.libraries):
        models = [model for model in LIBRARIES[library]() if any(word in model.name for word in words.split(","))]
        results = []
        for model in models if args.all else one_of_each_family(models):
            results.append(result := judged_apart(model))
            if result.verdict not in ("exact", "unused") or result.seconds > 10:
                print(f"  {result.verdict:8}{result.seconds:5.1f} s  {model.name}: {result.reason[:220]}", flush=True)
        count = Counter(result.verdict for result in results)
        times = [result.seconds for result in results if result.verdict != "unused"] or [0]
        print(
            f"{library}: {count['exact']} of {len(results) - count['unused']} exact, {count['wrong']} wrong, "
            f"{count['crash']} crash; median {statistics.median(times):.1f} s, slowest {max(times):.0f} s",
            flush=True,
        )
        faults += count["wrong"] + count["crash"]
    return 1 if faults else 0


if __name__ == "__main__":
    raise SystemExit(main())
