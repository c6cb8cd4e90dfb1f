"""Hunts for wrong verdicts on PyTorch source: random modules that branch and compute on their sizes, against real runs.

usage: python -m tools.hunt_modules COUNT [FIRST_SEED]
"""

import linecache
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from itertools import product
from random import Random
from textwrap import indent
from typing import Any

import torch

import convspec
from convspec.dims import evaluate
from tools.sweep_models import admits

# In a template, each {name} is one choice from the table of that name. Each step keeps four axes and two channels.
CHOICES = {
    "k": ["2", "3", "4"],
    "j": ["1", "2", "3", "5"],
    "n": ["x.shape[2]", "x.size(3)", "x.shape[-1]", "skip.shape[2]"],
    "size": [
        *("{n}", "{n} // {k}", "{n} + {j}", "{n} - {j}", "int({n} / {k})", "round({n} / {k})", "math.ceil({n} / {k})"),
        *("int({n} * 0.75)", "min({n}, 6)", "max({n} // 2, 1)", "int(np.floor({n} / 2))", "-{n} % {k} + {n}", "{k}"),
    ],
    "test": [
        *("{n} % {k}", "{n} % {k} == 0", "{n} > {j} + 2", "{size} < 4", "{n} in (3, 4, 8)", "{n} in {{2, 5}}"),
        *("x.shape[2:] != skip.shape[2:]", "x.shape[2] == x.shape[3]", "min(x.shape[2:]) <= {k}", "{n} & 1"),
        *("isinstance({n}, int) and {n} > {k}", "{n} % 2 or {n} > 9", "x.numel() > 40", "x.shape[2] > x.shape[3]"),
    ],
    "plain": [
        "x = F.max_pool2d(x, {k})",
        "x = F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)",
        "x = F.conv2d(x, torch.ones(2, 2, {k}, 3), stride={j}, padding=1)",
        "x = F.conv_transpose2d(x, torch.ones(2, 2, {k}, {k}), stride=2)",
        "x = F.interpolate(x, scale_factor=2)",
        "x = F.interpolate(x, size=({size}, {size}))",
        "x = F.interpolate(x, size=skip.shape[2:], mode='bilinear')",
        "x = F.adaptive_avg_pool2d(x, ({size}, {k}))",
        "x = F.pad(x, (0, -x.shape[3] % {k}, 0, -x.shape[2] % {k}))",
        "x = F.pad(x, (0, {j}, {j}, 0), mode='reflect')",
        "x = F.pad(x, (0, skip.shape[3] - x.shape[3], 0, skip.shape[2] - x.shape[2]))",
        "x = x[..., : {size}, {j} - 1 :]",
        "x = x[:, :, ::2, : -{j}]",
        "x = x[:, :, : skip.shape[2], : skip.shape[3]]",
        "x = x.transpose(2, 3)",
        "x = x.roll({j}, 2).flip(3)",
        "x = x + skip",
        "x = x * torch.arange({size})",
        "x = torch.cat([x, skip], 1)[:, :2]",
        "x = torch.cat([x, x[:, :, : {k}]], 2)",
        "x = x.view(1, 2, -1, {k})",
        "x = x.reshape(1, 2, x.shape[2] // 2, 2, x.shape[3]).mean(3)",
        "x = x.flatten(2).view(1, 2, {n}, -1)",
        "x = x.unfold(2, {k}, 2).sum(-1)",
        "x = x.chunk(2, 3)[-1]",
        "x = x.repeat(1, 1, 1, 2)",
        "x = x.clone()\nx[:, :, : {j}] = x[:, :, -1:]",
        "x = torch.fft.irfft2(torch.fft.rfft2(x))",
        "skip = x",
    ],
    "step": [
        *["{plain}"] * 4,
        *["if {test}:\n{>plain}"] * 2,
        "if {test}:\n{>plain}\nelse:\n{>plain}",
        "if {test}:\n    raise ValueError('no')",
        "assert {test}",
        "if {test}:\n    return x",
        "try:\n{>plain}\nexcept RuntimeError:\n{>plain}",
        "for _ in range(2):\n{>step}",
    ],
}
HEADER = "import math\nimport numpy as np\nimport torch\nimport torch.nn.functional as F\n"
SIDES = (1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 13, 16, 24)


class _Chooser(dict[str, str]):
    def __init__(self, rng: Random) -> None:
        self._rng = rng

    def __missing__(self, name: str) -> str:
        text = self._rng.choice(CHOICES[name.removeprefix(">")]).format_map(self)
        return indent(text, "    ") if name.startswith(">") else text


def source_of(seed: int) -> str:
    """Two modules, of which one calls the other, so that paths are joined both inside and at the end."""
    rng = Random(seed)
    choose = _Chooser(rng)

    def module(name: str, *middle: str) -> str:
        before, after = ([choose["step"] for _ in range(rng.randint(0, 2))] for _ in range(2))
        body = indent("\n".join(["skip = x", *before, *middle, *after, "return x"]), " " * 8)
        return f"class {name}(torch.nn.Module):\n    def forward(self, x):\n{body}\n"

    return HEADER + module("Inner") + module("Outer", "x = self.inner(x)") + "model = Outer()\nmodel.inner = Inner()\n"


def built(source: str, name: str) -> Any:
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    names: dict[str, Any] = {"__name__": "hunted"}
    exec(compile(source, name, "exec"), names)
    return names["model"]


def examined(seed: int) -> tuple[str, str]:
    """`exact`, `partial` or `wrong`, and why."""
    model = built(source_of(seed), f"hunted_{seed}.py")
    report = convspec.sizes(convspec.from_torch(model, "1x2xHxW"))
    found, is_exact = report.sizes, not report.unchecked
    if any(each.rule == "pytorch-disagrees" for each in report.diagnostics):
        return "wrong", "; ".join(each.message for each in report.diagnostics)
    for point in ({"H": h, "W": w} for h, w in product(SIDES, SIDES)):
        try:
            real = tuple(model(torch.zeros(1, 2, *point.values())).shape)
        except (RuntimeError, ValueError, AssertionError, IndexError, ZeroDivisionError):
            real = None
        allowed = found is not None and admits(found, point)
        if (real and not allowed and (found or is_exact)) or (not real and allowed and is_exact):
            return "wrong", f"`sizes` {'allows' if allowed else 'rules out'} {point}"
        if real and is_exact:
            said = [tuple(evaluate(size, point) for size in y.shape) for y in report.graph.outputs.values()]
            if real not in said:
                return "wrong", f"at {point} the output is {real}, and not {said}"
    return ("exact", "") if is_exact else ("partial", report.unchecked[0])


def hunt(seeds: Iterable[int], *, verbose: bool = False) -> tuple[Counter[str], list[str]]:
    """A tally, and an account of each module on which convspec is wrong."""
    tally: Counter[str] = Counter()
    wrong = []
    for seed in seeds:
        with warnings.catch_warnings(action="ignore"):
            verdict, reason = examined(seed)
        tally[verdict] += 1
        if verdict == "wrong":
            wrong.append(f"seed {seed}: {reason}\n{source_of(seed).removeprefix(HEADER)}")
        if verbose and verdict != "exact":
            print(wrong[-1] if verdict == "wrong" else f"seed {seed} is partial: {reason[:200]}", flush=True)
    return tally, wrong


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    tally, wrong = hunt(range(first, first + count), verbose=True)
    print(dict(tally))
    raise SystemExit(1 if wrong else 0)
