"""What the PyTorch reader makes of whole modules: names, sharing, free sizes, faults and the command."""

import copy
import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from torch import nn
from torch.utils.checkpoint import checkpoint

import convspec
from convspec.api.converting import conversion, convert, from_torch
from convspec.cli import main
from tests.readers.pytorch.modules import assert_same_values, model
from tests.support import ROOT

pytestmark = pytest.mark.frameworks


def messages(network):
    return [f"{found.rule}: {found.message}" for found in convspec.check(network).diagnostics]


def sizes_that_run(module, limit=70):
    def runs(size):
        try:
            module(torch.zeros(1, 2, size))
        except (RuntimeError, AssertionError, ValueError):
            return False
        return True

    return [size for size in range(1, limit) if runs(size)]


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.relu = nn.Conv2d(2, 2, 3, padding=1), nn.BatchNorm2d(2), nn.ReLU(inplace=True)

    def forward(self, x):
        y = self.norm(self.relu(self.conv(x)))
        y += x
        return self.relu(y)


def test_a_state_dict_is_the_weights_of_the_network_and_of_its_spec():
    module = nn.Sequential(Residual(), Residual(), nn.Flatten(), nn.Linear(32, 3))
    network, x = from_torch(module, (1, 2, 4, 4)), torch.randn(1, 2, 4, 4)
    assert [node.path for node in network.graph.nodes[:5]] == ["0.conv", "0.relu", "0.norm", "0.add", "0.relu_1"]
    assert [(layer.path, layer.type) for layer in network.graph.layers][1:3] == [("1", "Residual"), ("2", "flatten")]
    weights = {name: tensor.numpy() for name, tensor in module.state_dict().items()}
    assert_same_values(network, module, x, weights)
    assert_same_values(convspec.loads(convert(network)), module, x, weights)
    assert list(yaml.safe_load(convert(network))["blocks"]) == ["residual"]


def test_a_module_that_is_used_twice_counts_once():
    module = model(lambda self, x: self.unit(self.unit(x)), unit=Residual())
    network, x = from_torch(module, "1x2x4x4"), torch.randn(1, 2, 4, 4)
    assert network.graph.params == 42
    assert messages(network) == []
    assert_same_values(network, module, x)
    assert_same_values(network, module, x, {name: tensor.numpy() for name, tensor in module.state_dict().items()})
    done = conversion(network, "spec")
    assert [warning.rule for warning in done.warnings] == ["lost-in-conversion"]
    assert_same_values(convspec.loads(done.text), module, x, done.weights())


def test_parameters_of_the_modules_own_and_computed_weights():
    def forward(self, x):
        return F.conv1d(self.normed(x), self.filters) * self.gain.view(1, -1, 1) - self.mean

    normed = nn.utils.parametrizations.weight_norm(nn.Conv1d(2, 2, 3))
    module = model(forward, normed=normed, filters=nn.Parameter(torch.randn(3, 2, 2)), gain=nn.Parameter(torch.rand(3)))
    module.register_buffer("mean", torch.rand(3, 1))
    network = from_torch(module, "1x2x8")
    assert [node.path for node in network.graph.nodes] == ["normed", "filters", "gain", "mean"]
    assert messages(network)[0].startswith("parameters-differ: PyTorch counts 31 parameters, and the layers have 29")
    assert_same_values(network, module, torch.randn(1, 2, 8))


def test_a_branch_for_training_is_named_or_read():
    def forward(self, x):
        return (self.main(x), self.aux(x)) if self.training else self.main(x)

    module = model(forward, main=nn.Linear(4, 2), aux=nn.Sequential(nn.Linear(4, 1), nn.BatchNorm1d(1)))
    assert messages(from_torch(module, "1x4")) == [
        "parameters-differ: PyTorch counts 17 parameters, and the layers have 10: "
        "`forward` does not use `aux` in eval mode"
    ]
    network = from_torch(module, "2x4", training=True)
    assert (list(network.graph.outputs), network.graph.params, messages(network)) == (["main", "aux.1"], 17, [])


def test_the_module_is_left_as_it_was():
    def forward(self, x):
        self.calls += 1
        self.unit.conv.weight.data *= 0
        self.seen.append(x)
        self.last = self.unit(x)
        return self.last

    module = model(forward, unit=Residual(), seen=[])
    module.register_buffer("calls", torch.zeros(1))
    module.unit.conv.eval()
    before, state = [dict(vars(part)) for part in module.modules()], copy.deepcopy(module.state_dict())
    network = from_torch(module, "Nx2xHxW", training=True)
    assert convspec.verify(network).ok
    for part, attributes in zip(module.modules(), before, strict=True):
        assert vars(part).keys() == attributes.keys()
        assert all(vars(part)[name] is value for name, value in attributes.items())
    assert module.seen == []
    assert all(torch.equal(state[name], tensor) for name, tensor in module.state_dict().items())
    module.unit = nn.Identity()
    assert network.with_settings({"H": 3}).graph.params == 42


class Swish(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x * x.sigmoid()


def masked(self, x):
    self.conv.weight.data *= torch.tensor([1, 1, 0])
    return self.conv(x)


@pytest.mark.parametrize(
    "forward",
    [
        masked,
        lambda self, x: Swish.apply(self.conv(x)),
        lambda self, x: checkpoint(self.conv, x, use_reentrant=False),
        lambda self, x: self.conv.forward(x - x.new_tensor([[1], [2]])),
        lambda self, x: self.up(self.conv(x), output_size=[2 * x.shape[2] - 2]),
    ],
)
def test_other_ways_to_call_a_layer(forward):
    module = model(forward, conv=nn.Conv1d(2, 2, 3), up=nn.ConvTranspose1d(2, 2, 3, 2))
    module.conv.register_forward_hook(lambda _, inputs, y: y + 1)
    assert_same_values(from_torch(module, "Nx2xL"), module, torch.randn(1, 2, 6))


def test_lazy_layers_are_counted_and_left_lazy():
    module = nn.Sequential(nn.LazyConv1d(3, 2), nn.Flatten(), nn.LazyLinear(2))
    assert from_torch(module, "1x2x5").graph.params == 15 + 26
    assert module[0].has_uninitialized_params()


class Pair(NamedTuple):
    low: torch.Tensor
    high: torch.Tensor


@pytest.mark.parametrize(
    ("forward", "names"),
    [
        (lambda self, x: {"out": x.relu(), "more": [x.tanh(), x], "none": None}, ["out", "more.0", "more.1"]),
        (lambda self, x: Pair(*x.chunk(2, 1)), ["low", "high"]),
        (lambda self, x: [y := x.relu(), (y, x.tanh())], ["relu", "relu_1", "tanh"]),
    ],
)
def test_outputs_keep_their_names(forward, names):
    network = from_torch(model(forward), "1x2")
    assert list(network.graph.outputs) == list(convspec.loads(convert(network)).graph.outputs) == names


def test_several_inputs():
    module = model(lambda self, image, mask, gain=2: torch.cat([image, mask], 1) * gain)
    for given in (["1x3xH", "1x1xH"], {"mask": (1, 1, "H"), "image": (1, 3, "H")}, ["mask=1x1xH", "image=1x3xH"]):
        arrays = {"image": np.ones((1, 3, 2)), "mask": np.zeros((1, 1, 2))}
        (y,) = convspec.run(convspec.loads(convert(from_torch(module, given))), arrays).values()
        assert y[0, :, 0].tolist() == [2, 2, 2, 0]
    with pytest.raises(convspec.UsageError, match="mask"):
        from_torch(module, "1x3xH")


def u_shaped(self, x):
    return torch.cat([self.up(self.down(x)), x], 1)


def asserts(self, x):
    assert x.shape[2] % 4 == 0 and x.shape[2] >= 8, f"cannot take {x.shape}"
    y = self.down(x)
    if y.size(2) > 10:
        raise ValueError("too long")
    return y


def flattens(self, x):
    return self.dense(self.down(x).view(x.size(0), -1))


@pytest.mark.parametrize("forward", [u_shaped, asserts, flattens])
def test_it_tells_which_sizes_a_module_accepts(forward):
    module = model(forward, down=nn.Conv1d(2, 2, 3, 3), up=nn.ConvTranspose1d(2, 2, 3, 3), dense=nn.Linear(8, 1))
    wanted = sizes_that_run(module)
    for shape in ("1x2xL", "1x2x12"):
        report = convspec.sizes(from_torch(module, shape))
        assert report.ok
        assert [size for size in range(1, 70) if size in report.sizes.values["L"]] == wanted
    free = from_torch(module, "1x2xL")
    assert [size for size in range(1, 70) if convspec.shapes(free.with_settings({"L": size})).ok] == wanted


def test_a_branch_on_a_size_is_checked_but_converted_only_once_the_size_is_fixed():
    module = model(lambda self, x: x.relu() if x.shape[2] > 8 else x.tanh())
    network = from_torch(module, "1x2xL")
    assert convspec.check(network).ok
    with pytest.raises(convspec.NetworkError, match=r"depends on whether L >= 9; fix"):
        convert(network)
    assert [network.with_settings({"L": size}).graph.nodes[0].type for size in (8, 9)] == ["tanh", "relu"]
    for size in (8, 9):
        assert_same_values(network, module, torch.randn(1, 2, size))


def stale_view(self, x):
    y = x + 1
    flat = y.view(1, -1)
    y.relu_()
    return flat


def assigns(self, x):
    y = x.clone()
    y[:, 0] = 0
    return y


def fills(self, x):
    y = torch.zeros(1, 2, 4, 4)
    y.add_(x)
    return y


@pytest.mark.parametrize(
    ("forward", "named"),
    [
        (lambda self, x: x.cumsum(1), "layer `cumsum`: convspec knows the shape of `cumsum`, but not its values"),
        (lambda self, x: F.interpolate(x, (9, 9), mode="bicubic"), "`interpolate` with `mode` bicubic"),
        (lambda self, x: F.max_pool2d(x, 2, return_indices=True), "`max_pool2d_with_indices`"),
        (lambda self, x: x.max(1)[1], "`argmax`"),
        (lambda self, x: x if x.sum(1)[0, 0, 0] else -x, "on a tensor's values"),
        (lambda self, x: x * x[0, 0, 0, 0].item(), "depend on a tensor's values"),
        (lambda self, x: F.conv2d(x, x), "weights that depend on the input"),
        (lambda self, x: x.to(torch.int64), "torch.int64"),
        (lambda self, x: x + torch.randn(x.shape), "`randn`"),
        (lambda self, x: (x, 3), "`int` as an output"),
        (lambda self, x: torch.linalg.svdvals(x), "`linalg_svdvals`"),
        (stale_view, "`relu_` in place, through another view"),
        (assigns, "`setitem`"),
    ],
)
def test_an_operator_with_only_a_shape_is_checked_and_named_where_values_are_needed(forward, named):
    network = from_torch(model(forward), "1x2x4x4")
    assert convspec.check(network).ok
    for use in (convert, lambda network: convspec.run(network, np.zeros((1, 2, 4, 4)))):
        with pytest.raises(convspec.NetworkError) as refusal:
            use(network)
        assert named in str(refusal.value)


@pytest.mark.parametrize("forward", [fills, lambda self, x: torch.add(x, 1, out=torch.empty(0))])
def test_a_real_tensor_that_is_written_to_gets_the_values(forward):
    assert_same_values(from_torch(model(forward), "1x2x4x4"), model(forward), torch.randn(1, 2, 4, 4))


def test_compiled_code_is_named_and_never_dropped():
    compiled = torch.jit.CompilationUnit("def f(x):\n return x * x\n").f
    report = convspec.check(from_torch(model(lambda self, x: x + compiled(x)), "1x2x4x4"))
    assert report.status == "partial"
    assert "`mul` in TorchScript" in report.diagnostics[0].message


def grows(self, x):
    y = x.mean(1, keepdim=True)
    y += x
    return y


@pytest.mark.parametrize(
    ("forward", "reason"),
    [
        (lambda self, x: x.permute(0, 2, 1).view(1, -1), "PyTorch refuses this `view`"),
        (lambda self, x: x.expand(1, 1, -1), "cannot expand"),
        (lambda self, x: x.expand(-1, 1, 2, -1), "cannot expand"),
        (lambda self, x: x.t(), "at most 2 axes"),
        (lambda self, x: x.mm(x.mT), "2 and 2 axes"),
        (lambda self, x: x.bmm(torch.cat([x, x]).mT), "does not broadcast"),
        (lambda self, x: F.conv1d(x, torch.ones(4, 2, 1), torch.ones(3)), "its `bias` is [3]"),
        (lambda self, x: F.batch_norm(x, torch.ones(2), torch.ones(3)), "its `running_var` is [3]"),
        (lambda self, x: F.layer_norm(x.mT, [2], torch.ones(3)), "its `weight` is [3]"),
        (lambda self, x: F.pad(x.mT, (5, -3)), "cannot crop 3 from a size of 2"),
        (lambda self, x: F.interpolate(x[None, None, None], scale_factor=2), "3 to 5 axes"),
        (lambda self, x: x[:, 2], "index 2 is out of range"),
        (lambda self, x: x.narrow(1, 1, 2), "from 1 to 3 of 2"),
        (lambda self, x: F.pad(x, (1, 1, 1)), "two amounts"),
        (lambda self, x: F.interpolate(x, 4, align_corners=False), "`align_corners`"),
        (lambda self, x: x * (1 / 0), "`forward` raises ZeroDivisionError: division by zero"),
        (grows, "works in place"),
    ],
)
def test_what_pytorch_refuses_is_an_error(forward, reason, monkeypatch):
    monkeypatch.chdir(ROOT)
    with pytest.raises((RuntimeError, IndexError, ValueError, ZeroDivisionError)):
        model(forward)(torch.zeros(1, 2, 6))
    for shape, sizes in (("1x2x6", None), ("1x2xL", {"L": {"min": 2}})):
        report = convspec.check(from_torch(model(forward), shape, sizes=sizes))
        assert report.status == "error"
        assert reason in report.diagnostics[0].message


SOURCE = """
import torch
from torch import nn

print("loading")

class Net(nn.Sequential):
    def __init__(self, width=2):
        super().__init__(nn.Conv2d(3, width, 3), nn.BatchNorm2d(width))

def wide():
    torch.manual_seed(0)
    return Net(5)

def needs(width): ...
def broken(): return Net(None)
def leaves(): raise SystemExit(3)
instance, number = Net(), 3
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("my_nets").mkdir()
    files = {"my_net": SOURCE, "my_nets/__init__": "", "my_nets/base": SOURCE, "my_nets/top": "from .base import Net"}
    for name, text in (files | {"my_typo": "def f(:", "my_needy": "import no_such_library"}).items():
        Path(f"{name}.py").write_text(text)
    return lambda arguments: (main(["convert", "--to", "spec", *arguments.split()]), *capsys.readouterr())


@pytest.mark.parametrize("source", ["my_net:Net", "my_net:instance", "my_net.py:Net", "my_nets/top.py:Net"])
def test_the_ways_to_name_a_module(command, source):
    status, output, error = command(f"{source} --input 1x3xHxW --set W=8")
    assert (status, error) == (0, "loading\n")
    assert yaml.safe_load(output)["input"] == [1, 3, "H", 8]


@pytest.mark.parametrize("weights", ["w.safetensors", "w.npz"])
def test_the_saved_spec_and_weights_give_the_modules_values(command, weights):
    assert command(f"my_net:wide --input Nx3xHxW -o net.yaml --weights {weights}")[0] == 0
    x = torch.randn(2, 3, 6, 7)
    np.save("x.npy", x.numpy())
    assert main(["run", "net.yaml", "--input", "x.npy", "--weights", weights, "-o", "y.npz"]) == 0
    wanted = runpy.run_path("my_net.py")["wide"]().eval()(x).detach().numpy()
    np.testing.assert_allclose(np.load("y.npz")["1"], wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "status", "reason"),
    [
        ("my_net:net", 2, "did you mean `Net`?"),
        ("my_other:Net", 2, "no module `my_other`"),
        ("my_other.py:Net", 2, "no such file"),
        ("my_net:needs", 2, "missing a required argument"),
        ("my_net:number", 2, "`torch.nn.Module` is needed"),
        ("my_net:Net --set K=1", 2, "no size `K`"),
        ("my_net:Net -o my_net.py --force", 2, "overwrite the source"),
        ("my_net:broken", 1, "my_net.py:9:26: error[model-error]: `broken()` raised TypeError"),
        ("my_net:leaves", 1, "SystemExit"),
        ("my_typo:f", 1, "SyntaxError"),
        ("my_needy:f", 1, "No module named 'no_such_library'"),
        ("my_net:Net --set H=2", 1, "smaller than the window"),
    ],
)
def test_a_fault_gets_a_message(command, arguments, status, reason):
    found, output, error = command(f"{arguments} --input 1x3xHxW")
    assert (found, output) == (status, "")
    assert reason in error


def test_the_manuals_example(command):
    manual = (ROOT / "docs" / "converting.md").read_text()
    code, spec = (manual.split(fence)[1].partition("```")[0] for fence in ("```python\n", "```yaml\n"))
    Path("my_model.py").write_text(code)
    assert command("my_model:Net --input Nx3xHxW") == (0, spec, "")


def test_a_gate_from_a_pool_as_high_as_its_input_is_no_accident():
    def forward(self, x):
        for _ in range(8):
            x = x * F.avg_pool2d(x, x.size(2)).sigmoid()
        return self.fc(F.avg_pool2d(x, 4).flatten(1))

    network = from_torch(model(forward, fc=nn.Linear(2, 1)), "1x2xHxW")
    report, sizes = convspec.check(network), convspec.sizes(network).sizes
    assert (report.status, [each.rule for each in report.diagnostics]) == ("ok", ["undeclared-size-limit"])
    assert [n for n in range(1, 12) if sizes.accepts(H=n, W=n)] == [4, 5, 6, 7]


@pytest.mark.parametrize(("reads_sizes", "rules"), [(True, set()), (False, {"unread-input", "unused-layer"})])
def test_a_tensor_whose_sizes_are_read_is_in_use(reads_sizes, rules):
    def forward(self, x, guide):
        half = F.max_pool2d(guide, 2)
        return F.interpolate(x, half.shape[2:] if reads_sizes else 4)

    report = convspec.check(from_torch(model(forward), {"x": "1x2x8x8", "guide": "1x2x8x8"}))
    assert {each.rule for each in report.diagnostics} == rules


def test_a_limit_on_both_sides_is_shown_in_numbers():
    module = nn.Sequential(nn.AvgPool2d(4), nn.Flatten(), nn.Linear(2, 1))
    (found,) = (x for x in convspec.check(from_torch(module, "Nx2xHxW")).diagnostics if x.rule != "unread-input")
    assert found.notes[0] == "at H=8, W=8: it takes 2 features, but 8 come in"


def test_a_tensor_that_lends_its_shape_is_in_use():
    def forward(self, x):
        return x * torch.ones(1).expand_as(x[:, :1])

    assert convspec.check(from_torch(model(forward), "Nx2xHxW")).diagnostics == ()


@pytest.mark.parametrize(("axes", "rules"), [((2, 3), []), ((0, 2, 3), ["accidental-broadcast"])])
def test_a_mask_without_a_batch_axis_may_have_a_lower_rank(axes, rules):
    def forward(self, x):
        return x * x.new_ones([x.shape[axis] for axis in axes])

    assert [each.rule for each in convspec.check(from_torch(model(forward), "Nx1xHxW")).diagnostics] == rules
