"""Hunts for wrong orders in memory: the strides that a trace gives random chains of operators, against real runs.

usage: python -m tools.hunt_strides COUNT [FIRST_SEED]
"""

import sys
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import product, takewhile
from random import Random
from typing import Any

import torch
import torch.nn.functional as F

import convspec
from convspec.dims import evaluate
from convspec.dims.condition import holds
from convspec.readers.pytorch.tensor import Traced

LAST = torch.channels_last
# Each keeps four axes. Most sizes are 1 now and then, which is where PyTorch's choice of an order is subtle.
STEPS: list[Callable[[Any], Any]] = [
    lambda x: x.permute(0, 2, 3, 1),
    lambda x: x.permute(0, 3, 1, 2),
    lambda x: x.transpose(2, 3),
    lambda x: x.transpose(1, 2),
    lambda x: x.transpose(0, 1),
    lambda x: x.contiguous(),
    lambda x: x.contiguous(memory_format=LAST),
    lambda x: x.to(memory_format=LAST),
    lambda x: x.clone(),
    lambda x: x.relu(),
    lambda x: x * 2,
    lambda x: x.double().float(),
    lambda x: x[:, :1],
    lambda x: x[:, :, :1],
    lambda x: x[..., :1],
    lambda x: x[:, :, ::2],
    lambda x: x[:, 0][:, None],
    lambda x: x[:, :, 0].unsqueeze(2),
    lambda x: x[..., 0].unsqueeze(-1),
    lambda x: x[..., 0].unsqueeze(1),
    lambda x: x[0][None],
    lambda x: x.mean((2, 3), True),
    lambda x: x.mean((2, 3))[..., None, None],
    lambda x: x.mean(1, True),
    lambda x: x.amax(2, True),
    lambda x: x.flatten(2).unsqueeze(2),
    lambda x: x.flatten(2).unsqueeze(3),
    lambda x: x.flatten(2).transpose(1, 2).unsqueeze(1),
    lambda x: x.reshape(x.shape[0], -1, 1, 1),
    lambda x: x.reshape(x.shape),
    lambda x: x.reshape(x.shape[0], 1, -1, x.shape[3]),
    lambda x: x.flatten(2).transpose(1, 2).contiguous().transpose(1, 2).reshape(x.shape),
    lambda x: x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2),
    lambda x: F.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]).permute(0, 3, 1, 2),
    lambda x: x[:, :, :1].expand(-1, -1, 3, -1),
    lambda x: x[:, :1].expand(-1, 3, -1, -1),
    lambda x: x.repeat(1, 2, 1, 1),
    lambda x: F.conv2d(x, torch.ones(3, x.shape[1], 1, 1)),
    lambda x: F.conv2d(x, torch.ones(1, x.shape[1], 3, 3), padding=1),
    lambda x: F.conv2d(x, torch.ones(2, x.shape[1], 1, 1), padding=1),
    lambda x: F.conv_transpose2d(x, torch.ones(x.shape[1], 2, 2, 2), stride=2),
    lambda x: F.interpolate(x, scale_factor=2),
    lambda x: F.interpolate(x, (3, 2), mode="bilinear"),
    lambda x: F.adaptive_avg_pool2d(x, 1),
    lambda x: F.adaptive_avg_pool2d(x, 2),
    lambda x: F.max_pool2d(x, 2, 1, 1),
    lambda x: F.avg_pool2d(x, 3, 2, 1),
    lambda x: F.pad(x, (1, 0, 0, 1)),
    lambda x: F.pad(x, (1, 0, 0, 1), "replicate"),
    lambda x: torch.cat([x, x], 1),
    lambda x: torch.cat([x, x], 2),
    lambda x: torch.cat([x, x.contiguous()], 3),
    lambda x: x.softmax(1),
    lambda x: F.batch_norm(x, torch.zeros(x.shape[1]), torch.ones(x.shape[1])),
    lambda x: F.group_norm(x.repeat(2, 1, 1, 1)[:1], 1),
    lambda x: x + x.mean((2, 3), True),
    lambda x: x.mean((2, 3), True) * x,
    lambda x: x.mean(1, True) * x,
    lambda x: x.mean(1, True) + x.mean((2, 3), True),
    lambda x: x[:, :1] + x[:, :, :1],
    lambda x: x[..., :1] * x[:, :, :1],
    lambda x: x + x.contiguous(),
    lambda x: x.contiguous() + x,
    lambda x: x[:, :, :1, :1] + torch.ones(2, 3),
    lambda x: torch.zeros_like(x),
    lambda x: F.pixel_shuffle(x.repeat(1, 4, 1, 1), 2),
    lambda x: x.roll(1, 2),
    lambda x: x.roll((2, -1), (2, 3)),
    lambda x: x.masked_fill(x > 0, 0),
    lambda x: torch.fft.fft(x, dim=1).real,
    lambda x: torch.stack([x, x], -1).sum(4),
    lambda x: torch.stack([x, x], -1)[..., 0],
    lambda x: x.to(memory_format=torch.contiguous_format),
    lambda x: x.flip(3),
    lambda x: torch.einsum("nchw,cd->ndhw", x, torch.ones(x.shape[1], 2)),
    lambda x: torch.einsum("nchw,nc->nchw", x, x.mean((2, 3))),
    lambda x: x[:, torch.tensor([0, 0])],
    lambda x: F.scaled_dot_product_attention(x, x, x),
    lambda x: x @ x.mT,
    lambda x: F.linear(x, torch.ones(2, x.shape[3])),
    lambda x: x.clone(memory_format=LAST),
    lambda x: F.dropout(x, 0.5, False),
    lambda x: F.instance_norm(F.pad(x, (0, 1))),
    lambda x: x.chunk(2, 1)[0],
    lambda x: x.unflatten(1, (1, -1)).transpose(1, 2).flatten(1, 2),
    lambda x: torch.where(x > 0, x, 0),
    lambda x: torch.stack([x, x], 2)[:, :, 0],
    lambda x: x.sum(3, True),
    lambda x: F.rms_norm(x, x.shape[3:]),
    lambda x: F.max_pool2d(x, 1, 1),
    lambda x: F.interpolate(x, x.shape[2:]),
    lambda x: F.interpolate(x, scale_factor=1, mode="bilinear"),
    lambda x: F.group_norm(F.pad(x, (0, 1)), 1),
    lambda x: F.pad(x, (0, 0, 0, 0)),
    lambda x: F.pad(x, (1, 1, 1, 1), "circular"),
    lambda x: F.grid_sample(x, torch.zeros(1, 2, 2, 2).expand(x.shape[0], 2, 2, 2), align_corners=False),
    lambda x: F.pixel_unshuffle(x.repeat(1, 1, 2, 2), 2),
    lambda x: F.channel_shuffle(x, 1),
    lambda x: F.gelu(x),
    lambda x: F.prelu(x, torch.ones(1)),
    lambda x: F.normalize(x),
    lambda x: x.unfold(2, 1, 1)[..., 0],
]


def claims_of(steps: list[Any], shape: list[Any]) -> list[dict[str, Any]]:
    """What the trace knows of each step's result. Nothing, if the chain branches or fails."""

    def forward(_: Any, x: Any) -> Any:
        paths = x.tracer.network.paths  # what the model itself kept would be put back after the trace
        results = [x := step(x) for step in steps]
        paths.append([y.attributes for y in takewhile(lambda y: isinstance(y, Traced), results)])
        return x

    network: Any = convspec.from_torch(type("Chain", (torch.nn.Module,), {"forward": forward})(), shape)
    network.paths = []
    return network.paths[0] if not network.graph.unchecked and len(network.paths) == 1 else []


def verdict(claim: dict[str, Any], x: Any, point: dict[str, int]) -> str:
    if claim["is_in_a_format"] and not (x.is_contiguous() or x.is_contiguous(memory_format=LAST)):
        return "wrong"
    if not holds(claim["strides_hold"], point):
        return "unknown"
    every_axis = holds(claim["unit_strides_hold"], point)
    axes = zip(claim["strides"], x.stride(), x.shape, strict=True)
    return (
        "wrong" if any(evaluate(said, point) != real and (n > 1 or every_axis) for said, real, n in axes) else "right"
    )


def hunt(seeds: Iterable[int]) -> tuple[Counter[str], list[str]]:
    tally: Counter[str] = Counter()
    wrong = []
    for seed in seeds:
        rng = Random(seed)
        steps = [rng.choice(STEPS) for _ in range(rng.randint(2, 6))]
        shape: list[Any] = [*map(rng.choice, ((1, 2, "N"), (1, 2, 3), (1, 2, "H", "H"), (1, 3, "W", "W")))]
        claims, names = claims_of(steps, shape), [size for size in shape if isinstance(size, str)]
        for values in product((1, 2, 3), repeat=len(names)):
            point = dict(zip(names, values, strict=True))
            x = torch.rand([point.get(size, size) for size in shape])
            with suppress(RuntimeError, ValueError):  # the chain does not run at these sizes
                for step, claim in zip(steps, claims, strict=False):
                    tally[found := verdict(claim, x := step(x), point)] += 1
                    if found == "wrong":
                        wrong.append(f"seed {seed} at {point}: the step on line {step.__code__.co_firstlineno}")
                        break
    return tally, wrong


def main() -> int:
    warnings.simplefilter("ignore")
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    tally, wrong = hunt(range(first, first + count))
    print(*wrong, ", ".join(f"{n} {name}" for name, n in tally.most_common()), sep="\n")
    return 1 if wrong else 0


if __name__ == "__main__":
    raise SystemExit(main())
