"""The order in memory, which `view` needs. Each `view` is at one height only, where no real run confirms it."""

from io import StringIO
from itertools import product

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from tests.readers.pytorch.modules import model
from tools import hunt_strides
from tools.sweep_models import admits

pytestmark = pytest.mark.frameworks

ATTENTION = nn.MultiheadAttention(4, 2, batch_first=True)


def viewed_at_one_height(step):
    return model(lambda self, x: step(x).view(-1) if x.shape[2] == 11 else x.flatten(), attention=ATTENTION).eval()


def runs(module, n, h, w):
    try:
        module(torch.rand(n, 4, h, w))
    except RuntimeError:
        return False
    return True


def heads(x):
    return x.permute(0, 2, 1, 3).contiguous().permute(0, 2, 1, 3)


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: torch.einsum("nchw,cd->ndhw", x.repeat(2, 1, 1, 1), torch.ones(4, 3)),
        lambda x: torch.einsum("nchw,cd->nhwd", x, torch.ones(4, 3)),
        lambda x: torch.einsum("nchw,ncgw->nchg", x, x),
        lambda x: torch.einsum("nchw->nhwc", x),
        lambda x: F.scaled_dot_product_attention(x, x, x),
        lambda x: F.scaled_dot_product_attention(*[heads(x)] * 3),
        lambda x: torch.fft.fft(x, dim=1),
        lambda x: torch.fft.rfft(x, 7, dim=1),
        lambda x: torch.linalg.qr(x.mean(3))[0],
        lambda x: x[:, torch.tensor([1, 0])],
        lambda x: channels_last(x).roll(1, 2),
        lambda x: x.transpose(1, 2).masked_fill(x.transpose(1, 2) > 0, 0),
        lambda x: x.transpose(1, 2).scatter(1, torch.zeros(1, 1, 1, 1).long(), 1.0),
        lambda x: F.pad(x.transpose(1, 2), (0, 0)),
        lambda x: F.pad(channels_last(x), (1, 1, 1, 1), "circular"),
        lambda x: F.adaptive_avg_pool2d(x[0].transpose(1, 2).contiguous().transpose(1, 2), 2),
        lambda x: x + torch.einsum("nchw,cd,de->nehw", x, torch.ones(4, 3), torch.ones(3, 4)),
    ],
)
@pytest.mark.parametrize("n", [1, 2])
def test_the_order_that_an_operator_leaves_is_pytorchs(step, n):
    module = viewed_at_one_height(step)
    report = convspec.sizes(convspec.from_torch(module, (n, 4, "H", "W")))
    for h, w in product((10, 11), (1, 2, 5)):
        assert admits(report.sizes, {"H": h, "W": w}) == runs(module, n, h, w)
    assert not report.unchecked


@pytest.mark.parametrize(
    ("step", "failing"),
    [
        (lambda x: torch.einsum("nchw,cd,de->nehw", x, torch.ones(4, 3), torch.ones(3, 4)), (2, 11, 3)),
        (lambda x: ATTENTION(*[x.mean(3).mT] * 3)[0], (2, 11, 3)),
        (lambda x: x.permute(0, 2, 3, 1).reshape(-1, 4).relu(), (1, 11, 3)),  # with a batch of 1, it does not copy
        (lambda x: x.expand(-1, -1, -1, 3), (2, 11, 1)),
    ],
    ids=["einsum of three", "self-attention", "reshape", "expand"],
)
def test_a_view_of_an_order_that_is_not_known_is_partial(step, failing):
    module = viewed_at_one_height(step)
    assert not runs(module, *failing)
    report = convspec.sizes(convspec.from_torch(module, "Nx4xHxW"))
    assert report.status == "partial"
    assert "depends on an order in memory" in report.diagnostics[0].message
    assert "reshape" in report.diagnostics[0].help[0]
    assert admits(report.sizes, {"N": 2, "H": 11, "W": 3})


def of_three(x):
    return torch.einsum("nchw,cd,de->nhwe", x, torch.ones(4, 3), torch.ones(3, 4))


@pytest.mark.parametrize(
    ("forward", "input"),
    [
        (lambda self, x: of_three(x).view(*x.shape[:1], *x.shape[2:], 2, 2), "Nx4xHxW"),
        (lambda self, x: y.view(-1) if (y := of_three(x)).is_contiguous() else y.reshape(-1), "Nx4xHxW"),
        (lambda self, x: x.permute(0, 2, 3, 1).reshape(-1, 4).view(-1), "2x4xHxW"),
        (lambda self, x: of_three(x).view(-1), "1x4x5x5"),
        (lambda self, x: (x.mean((2, 3), True).expand_as(x) * x).view(-1), "Nx4xHxW"),
        (lambda self, x: (x[:, :1] * x).view(-1), "Nx4xHxW"),
        (lambda self, x: torch.fft.irfft2(torch.fft.rfft2(x), x.shape[2:]).view(-1), "Nx4xHxW"),
    ],
    ids=["splits", "asks", "always copies", "one real run", "expanded", "sliced", "lengths"],
)
def test_a_view_that_is_safe_all_the_same(forward, input):
    assert convspec.check(convspec.from_torch(model(forward), input)).ok


def shuffle(self, x):
    return torch.cat([x[:, :2], self.conv(x)], 1).unflatten(1, (2, 2)).transpose(1, 2).flatten(1, 2)


def branch(self, x):
    return x.relu() if x.shape[2] % 2 else x.tanh()


@pytest.mark.parametrize("block", [shuffle, branch])
def test_the_doubt_about_an_order_does_not_grow_with_depth(block):
    def forward(self, x):
        x = x.permute(0, 2, 3, 1).reshape(-1, x.shape[3], 4).mT[..., None]  # with a batch of 1, it does not copy
        for each in self.blocks:
            print((x := each(x)).strides_hold, file=notes)
        return x

    notes, blocks = StringIO(), nn.ModuleList(model(block, conv=nn.Conv2d(4, 2, 1)) for _ in range(6))
    assert convspec.from_torch(model(forward, blocks=blocks), "Nx4xHxW").graph.outputs
    doubts = notes.getvalue().splitlines()
    assert "N != 1" in doubts[1] == doubts[-1]


@pytest.mark.parametrize(("swaps", "status"), [(False, "ok"), (True, "partial")])
def test_a_view_that_splits_axes_with_nothing_left_over_needs_no_order(swaps, status):
    def forward(self, x):
        n, h, w, c = (y := of_three(x[:, :, 1:, 1:])).shape
        return y.view(n, w // 2, 2, h // 2, 2, c) if swaps else y.view(n, h // 2, 2, w // 2, 2, c)

    report = convspec.sizes(convspec.from_torch(module := model(forward), "Nx4xHxW"))
    assert report.status == status
    for n, h, w in product((1, 2), range(1, 7), range(1, 7)) if status == "ok" else ():
        assert admits(report.sizes, {"N": n, "H": h, "W": w}) == runs(module, n, h, w)


def test_random_chains_of_operators_have_the_strides_that_pytorch_gives():
    tally, wrong = hunt_strides.hunt(range(400))
    assert not wrong
    assert tally["right"] > 0.94 * tally.total() > 5000
