"""Calls that PyTorch refuses for other reasons than their sizes, each beside one that it takes."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from tests.readers.pytorch.modules import calling, model

pytestmark = pytest.mark.frameworks

SHAPE = (2, 3, 4, 5)
KERNEL = torch.ones(3, 3, 1, 1)


def status_in_pytorch(function):
    try:
        function(torch.rand(SHAPE))
    except (RuntimeError, TypeError, ValueError):
        return "error"
    return "ok"


def status(function, shape=SHAPE):
    return convspec.shapes(convspec.from_torch(calling(function), shape)).status


def spread(x):
    return x.mean(1, keepdim=True).expand_as(x)


@pytest.mark.parametrize(
    ("refused", "taken"),
    [
        (lambda x: x.norm(dim=(1, 2, 3)), lambda x: x.norm(2, dim=(1, 2, 3))),
        (lambda x: spread(x).add_(x), lambda x: spread(x).clone().add_(x)),
        (lambda x: F.relu(spread(x), inplace=True), lambda x: F.relu(spread(x)[:, :1], inplace=True)),
        (lambda x: F.dropout(x, 2), lambda x: F.dropout(x, 1, training=False)),
        (lambda x: F.dropout1d(x, training=False), lambda x: F.dropout1d(x.flatten(2), training=False)),
        (lambda x: F.conv2d(x, KERNEL, padding="causal"), lambda x: F.conv2d(x, KERNEL, padding="valid")),
        (lambda x: F.pad(x, [1] * 4, "edge"), lambda x: F.pad(x, [1] * 4, "replicate")),
        (lambda x: F.hardtanh(x, 1, -1), lambda x: F.hardtanh(x, 1, 1)),
        (lambda x: F.layer_norm(x, 5), lambda x: F.layer_norm(x, [5])),
    ],
)
@pytest.mark.parametrize("shape", [SHAPE, "Nx3xHx5"])
def test_what_pytorch_refuses_is_an_error(refused, taken, shape):
    assert (status_in_pytorch(refused), status_in_pytorch(taken)) == ("error", "ok")
    assert (status(refused, shape), status(taken, shape)) == ("error", "ok")


def test_a_whole_float_is_no_size():
    def doubled(x):
        return F.interpolate(x, size=(x.shape[2] * 2.0, 4))

    assert (status_in_pytorch(doubled), status(doubled), status(doubled, "Nx3xHxW")) == ("error",) * 3


@pytest.mark.parametrize(
    "step",
    [
        lambda x: 2 * x.relu(),
        lambda x: x + x.contiguous(),
        lambda x: x.contiguous() + x,
        lambda x: x.clone(),
        lambda x: x.softmax(1),
        lambda x: x.mean(2, keepdim=True),
        lambda x: F.linear(x, torch.ones(2, x.shape[-1])),
        lambda x: F.layer_norm(x, x.shape[-1:]),
        lambda x: x @ x.mT,
        lambda x: torch.cat([x, x], 1),
        lambda x: F.conv2d(x, torch.ones(3, x.shape[1], 1, 1)),
    ],
)
def test_view_follows_the_order_in_memory(step):
    moves = (lambda x: x, lambda x: x[:, :, 1:], lambda x: x.transpose(1, 2), lambda x: x.transpose(2, 3))
    for before, after in itertools.product(moves, repeat=2):

        def flattened(x, before=before, after=after):
            return after(step(before(x))).view(x.shape[0], -1)

        assert status(flattened) == status_in_pytorch(flattened), (moves.index(before), moves.index(after))


@pytest.mark.parametrize("kind", [nn.GRU, nn.LSTM, nn.RNN])
@pytest.mark.parametrize("batch_first", [True, False])
def test_a_long_recurrence(kind, batch_first):
    module = model(lambda self, x: self.rnn(x)[0], rnn=kind(4, 3, bidirectional=True, batch_first=batch_first))
    shape = (2, 16_000, 4) if batch_first else (16_000, 2, 4)
    report = convspec.check(convspec.from_torch(module, shape))
    assert report.ok
    assert [y.shape for y in report.graph.outputs.values()] == [(*shape[:2], 6)]
