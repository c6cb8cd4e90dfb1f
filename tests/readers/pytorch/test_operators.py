"""Each operator that the PyTorch reader knows, against PyTorch: at fixed sizes, at free ones, and as a spec."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from convspec.api.converting import conversion, from_torch
from tests.readers.pytorch.modules import assert_same_values, calling

pytestmark = pytest.mark.frameworks


def same_padded(x, kernel=3, stride=2):
    """TensorFlow's `same`, as ports of its models write it."""
    h, w = (max((math.ceil(n / stride) - 1) * stride + kernel - n, 0) for n in x.shape[2:])
    return F.max_pool2d(F.pad(x, [w // 2, w - w // 2, h // 2, h - h // 2]), kernel, stride)


def padded_to_skip(x):
    y = F.interpolate(F.max_pool2d(x, 4), scale_factor=4)
    h, w = x.size()[2] - y.size()[2], x.size(3) - y.size(3)
    return torch.cat([x, F.pad(y, [w // 2, w - w // 2, h // 2, h - h // 2])], dim=1)


def shuffled(x):
    n, c, h, w = x.size()
    return x.view(n, 2, c // 2, h, w).transpose(1, 2).contiguous().view(n, -1, h, w)


def in_place(x):
    y = x * 2
    alias = y
    y += x
    F.relu(y, inplace=True)
    y.mul_(3).clamp_(max=4)
    y /= 2
    y -= 1
    a, b = (x + 1).chunk(2, 1)
    a.sigmoid_()
    return alias, a * b


def asks_what_it_has(x):
    assert x.dim() == 4 and x.shape[1] == 4 and len(x.shape) == 4
    return x.tanh() if isinstance(x, torch.Tensor) and torch.is_tensor(x) and x.size(2) > 0 else x


STORED = torch.arange(4.0).view(4, 1, 1) + 1

FUNCTIONS = [
    *(same_padded, padded_to_skip, shuffled, in_place, asks_what_it_has),
    lambda x: x,
    lambda x: F.pad(x, (1, 2, 3, 0), value=1.5),
    lambda x: F.pad(x, (2, -1)),
    lambda x: F.pad(x, (0, 0, 1, 1, 2, 1)),
    lambda x: F.pad(x, (1, 2, 2, 1), mode="reflect"),
    lambda x: F.pad(x, (1, 2, 0, 3), mode="circular"),
    lambda x: F.pad(x, (0, -x.shape[3] % 8, 0, -x.shape[2] % 8), mode="replicate"),
    lambda x: F.pad(x, (0, 10 - x.shape[3])),
    lambda x: F.interpolate(F.avg_pool2d(x, 3), size=x.shape[2:], mode="bilinear", align_corners=False),
    lambda x: F.interpolate(x, size=(x.shape[3], x.shape[2] // 2), mode="bilinear", align_corners=True),
    lambda x: F.interpolate(x, scale_factor=1.5),
    lambda x: F.interpolate(x, scale_factor=0.75, mode="bilinear", recompute_scale_factor=True),
    lambda x: F.interpolate(x, size=7, mode="nearest-exact"),
    lambda x: F.interpolate(x, scale_factor=0.5, mode="area"),
    lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True),
    lambda x: F.avg_pool2d(x, (3, 2), padding=(1, 0), count_include_pad=False),
    lambda x: F.avg_pool2d(x, x.size()[2:]),
    lambda x: F.avg_pool2d(x, (x.size(2), 1)),
    lambda x: F.adaptive_max_pool2d(x, (None, 3)),
    lambda x: F.adaptive_avg_pool1d(x.mean(3)[0], 2),
    lambda x: x.view(x.size(0), -1),
    lambda x: x.reshape(-1, x.shape[2] * x.shape[3]),
    lambda x: torch.reshape(x, (x.shape[0], 2, -1)),
    lambda x: torch.flatten(x, 1, 2),
    lambda x: x.flatten(),
    lambda x: x.flatten(2).transpose(1, 2).unflatten(2, (2, 2)),
    lambda x: x.permute(0, 2, 3, 1).relu().permute([0, 3, 1, 2]).view(x.shape),
    lambda x: x.movedim(1, -1).mT,
    lambda x: x.mean((2, 3), keepdim=True).expand_as(x) * x,
    lambda x: x.mean([-1, -2]).unsqueeze(-1).repeat(1, 1, 3).squeeze(1),
    lambda x: torch.cat([x.max(1, keepdim=True)[0], torch.mean(x, dim=1, keepdim=True), x.amin(1)[:, None]], 1),
    lambda x: x.sum(axis=2, keepdims=True) - x.amax((2, 3), True) + x.min(1).values.unsqueeze(1),
    lambda x: x - x.mean(),
    lambda x: x.sum() * 2,
    lambda x: x.sum().mean().flatten(),
    lambda x: x.mean((), keepdim=True).squeeze(()),
    lambda x: x[..., : math.floor(x.shape[3] / 3 + 1)],
    lambda x: torch.bmm(x[0], x[0].mT)[0].t().mm(x[0, 0]),
    lambda x: x.var(1, unbiased=False) + x.std(dim=1),
    lambda x: torch.stack(x.unbind(1)[::-1], -1),
    lambda x: x.chunk(3, dim=1),
    lambda x: x.split(3, 1),
    lambda x: torch.split(x, [1, x.shape[2] - 1], dim=2),
    lambda x: x[:, 1:3, ::2, 1:-1],
    lambda x: x[..., : x.shape[-1] // 2][:, None, -1, ..., None],
    lambda x: x[:, :, -1].narrow(1, -3, 2),
    lambda x: (1 - x) / 2 + 3 / (x.abs() + 1) - (-x) ** 2 + 2**x,
    lambda x: (x - STORED) / STORED + STORED.to(x) * x + torch.tensor(2.0) * x,
    lambda x: sum([x, x.exp(), torch.add(x, x, alpha=2), torch.max(x, -x), x.square().add(1).rsqrt()]),
    lambda x: x.flatten(2) @ x.flatten(2).mT,
    lambda x: F.scaled_dot_product_attention(*[x.flatten(2).mT] * 3),
    lambda x: F.normalize(x) + x.norm(p=1, dim=1, keepdim=True),
    lambda x: x.clamp(min=0.1) + x.clamp_max(0.2) + x.clamp(-STORED / 4, STORED / 4),
    lambda x: x.float().to(x.device, x.dtype).detach().clone().data.softmax(-1),
    lambda x: F.dropout(x, 0.1, training=False),
    lambda x: x[:, :, 5] + x.select(2, -2),
    lambda x: F.pad(F.pad(x[..., ::2], (0, 1 - x.shape[3] % 2)), (1, 1)),  # at an odd width, one layer is another
]

MODULES = [
    nn.Conv2d(4, 6, (3, 2), stride=(2, 1), padding=(1, 0), dilation=(1, 2), groups=2),
    nn.Conv2d(4, 2, 4, padding="same", bias=False),
    nn.Conv2d(4, 2, 3, padding=(2, 1), padding_mode="reflect"),
    nn.Conv2d(4, 2, 2, padding="same", padding_mode="circular"),
    nn.ConvTranspose2d(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
    nn.Sequential(nn.Flatten(2), nn.Conv1d(4, 2, 3, 2), nn.MaxPool1d(2), nn.ConvTranspose1d(2, 2, 2, 2)),
    nn.Sequential(nn.Unflatten(1, (2, 2)), nn.Conv3d(2, 2, 2, padding=1), nn.BatchNorm3d(2), nn.AvgPool3d(2)),
    nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(16, 5), nn.LayerNorm(5, bias=False)),
    nn.Sequential(calling(lambda x: x[0]), nn.Conv2d(4, 2, 3), nn.ConvTranspose2d(2, 3, 2, stride=2)),
    nn.Sequential(nn.ZeroPad2d((1, 0, 2, 0)), nn.ReflectionPad2d(1), nn.Upsample(scale_factor=2), nn.Dropout2d()),
    nn.Sequential(nn.PixelShuffle(2), nn.PixelUnshuffle(2), nn.ChannelShuffle(2), nn.UpsamplingBilinear2d(9)),
    *(nn.BatchNorm2d(4, eps=0.1), nn.BatchNorm2d(4, affine=False), nn.GroupNorm(2, 4), nn.LocalResponseNorm(3, 0.5)),
    *(nn.InstanceNorm2d(4), nn.InstanceNorm2d(4, affine=True), nn.InstanceNorm2d(4, track_running_stats=True)),
    *(nn.ReLU6(), nn.LeakyReLU(0.2), nn.ELU(0.5), nn.SELU(), nn.GELU("tanh"), nn.SiLU(), nn.Mish(), nn.Softsign()),
    *(nn.Hardswish(), nn.Hardsigmoid(), nn.Hardtanh(), nn.Softplus(2), nn.PReLU(), nn.PReLU(4), nn.GLU(1)),
    *(nn.Softmax2d(), nn.LogSoftmax(2)),
]


def label(case):
    return f"line {case.__code__.co_firstlineno}" if hasattr(case, "__code__") else type(case).__name__


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("case", [*FUNCTIONS, *MODULES], ids=label)
def test_it_computes_what_pytorch_does(case):
    torch.manual_seed(0)
    module = (case if isinstance(case, nn.Module) else calling(case)).eval()
    for tensor in module.state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    free = from_torch(module, "Nx4xHxW")
    assert convspec.verify(free).ok
    assert free.graph.params == sum(parameter.numel() for parameter in module.parameters())
    done = conversion(free, "spec")
    for shape in [(2, 4, 9, 12), (1, 4, 14, 7)]:
        x = torch.randn(shape)
        assert_same_values(from_torch(module, x), module, x)
        assert_same_values(convspec.loads(done.text), module, x, done.weights())


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.linear(x.mean((2, 3)), torch.eye(4), STORED.view(1, 4)),
        lambda x: F.batch_norm(x, STORED.flatten(), STORED.flatten(), STORED[None], STORED[None]),
    ],
)
def test_weights_in_the_looser_shapes_that_pytorch_takes(function):
    module, x = calling(function), torch.randn(2, 4, 3, 5)
    assert_same_values(from_torch(module, "Nx4xHxW"), module, x)


def test_an_unbiased_deviation_over_free_sizes():
    module = calling(lambda x: x.std(2) + x.var((2, 3))[..., None])
    spec = convspec.loads(conversion(from_torch(module, "Nx4xHxW"), "spec").text)
    for shape in [(2, 4, 9, 12), (1, 4, 2, 7)]:
        assert_same_values(spec, module, torch.randn(shape))


def test_chunks_of_a_free_axis_need_a_length_that_gives_them_all():
    def rotated(x):
        a, b, c = x.chunk(3, 2)
        return torch.cat([c, a, b], 2)

    module = calling(rotated)
    network = from_torch(module, "1x4xL")
    found = convspec.sizes(network).sizes.values["L"]
    assert [n for n in range(1, 30) if n in found] == [n for n in range(1, 30) if len(torch.ones(n).chunk(3)) == 3]
    assert_same_values(convspec.loads(conversion(network, "spec").text), module, torch.randn(1, 4, 7))


def test_embedding():
    module = nn.Embedding(7, 3, padding_idx=0)
    x = torch.tensor([[0, 6, 2]])
    assert_same_values(from_torch(module, x), module, x)


@pytest.mark.parametrize(
    "dropout",
    [
        F.dropout,
        F.dropout2d,
        lambda x: torch.dropout(x, 0.5, train=True),
        lambda x: F.scaled_dot_product_attention(x, x, x, dropout_p=0.1),
    ],
)
def test_dropout_that_stays_on_in_eval_mode_is_named(dropout):
    network = from_torch(calling(dropout), (1, 4, 5, 5))
    assert convspec.check(network).ok
    assert [tensor.shape for tensor in network.graph.outputs.values()] == [(1, 4, 5, 5)]
    with pytest.raises(convspec.NetworkError, match="drops values in eval mode"):
        convspec.convert(network)
