"""Branches, Python on sizes and operators without layers: the answer for every size, against real runs of each."""

import math
import random
from collections import OrderedDict, deque
from functools import lru_cache
from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from convspec import limits
from convspec.dims import evaluate
from tests.readers.pytorch.modules import calling, model
from tools import compare_operators, hunt_modules, sweep_models
from tools.model_zoo import LIBRARIES

pytestmark = pytest.mark.frameworks


def by_type(x):
    h = x.shape[2]
    return F.pixel_unshuffle(x, 2) if isinstance(h, int) and type(h) is int and isinstance(x.shape, torch.Size) else x


def looked_up(x):
    return F.max_pool2d(x, {4: 2, 9: 3}[x.shape[2]]) if x.shape[3] not in {1, 6} else x


@lru_cache
def positions(count):
    return torch.arange(count)


def memoized(x):
    return x + positions(x.shape[3])


def rounded(x):
    h, w = x.shape[2:]
    return F.interpolate(x, (round(h / 4), int(np.ceil(w / 3)))) + x[:, :, : max(h // 4, 1), : math.ceil(w / 3)]


def square_of_tokens(x):
    tokens = x.flatten(2)
    side = int(math.sqrt(tokens.shape[2]))
    return tokens.view(1, 2, side, side)


def shrinking_window(x):
    h, w = x.shape[2:]
    window = min(h, w) if min(h, w) <= 3 else 3
    return x.view(1, 2, h // window, window, w // window, window).mean((3, 5))


def caught(x):
    try:
        return F.pixel_unshuffle(x, 3)
    except RuntimeError:
        return F.max_pool2d(x, 4)


def view_of_a_transpose(x):
    return x.transpose(2, 3).view(1, -1)


def view_of_a_pooled_sequence(x):
    return F.avg_pool1d(x[0].permute(2, 0, 1).contiguous().transpose(1, 2), 2).view(-1)


def old_constructor(x):
    return x + torch.Tensor(x.shape[2], x.shape[3]).zero_()


def mask_worked_out_twice(x):
    y = torch.zeros_like(x[:, 0])
    y[x[:, 0] > 0.5] = x[:, 1][x[:, 0] > 0.5]
    return y


def pieces(x):
    return x.chunk(5, 3)


def cropped_to_nothing(x):
    return F.relu(x[:, :, 3:-3]).sum(3)


def too_few_for_top_k(x):
    return x.flatten(2).topk(10).values


def decomposed(x):
    u, s, vh = torch.linalg.svd(x, full_matrices=False)
    return u @ torch.diag_embed(s) @ vh + x


def spectrum(x):
    return torch.fft.irfft2(torch.fft.rfft2(x)) + x


def folded(x):
    return F.fold(F.unfold(x, 3, stride=2), x.shape[2:], 3, stride=2)


def worded_guard(x):
    message = f"got {x.shape}"
    assert x.shape[3] > 2, message
    if x.shape[2] % 2:
        raise ValueError("%d rows" % x.shape[2])  # noqa: UP031
    return x + 1


def unpacked(x):
    top, bottom = x.split(x.shape[2] // 2, 2)
    return top + bottom


def common_divisor(x):
    return F.avg_pool2d(x, (math.gcd(x.shape[2], 4), 1))


def sampled(x):
    mean = F.max_pool2d(x, 2)
    return torch.distributions.Normal(mean, mean.exp()).rsample()


def relative_positions(x):
    h = x.shape[2]
    rows = torch.arange(h) * max(h / x.shape[2], 1.0)
    return torch.zeros(2 * h - 1)[(rows[:, None] - rows + (h - 1) * 1.0).long()]


def clamped_positions(x):
    return torch.zeros(9)[torch.arange(x.shape[2]).sin().mul(99).long().clamp(0, 8)]


def view_of_a_roll(x):
    last = x.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)
    return (last.roll(1, 2) if x.shape[2] == 7 else last.roll(1) if x.shape[2] == 8 else last.cumsum(1)).view(-1)


def layer_drop(x):
    return F.max_pool2d(x if random.random() < 0.5 else x * 2, 3)


def scaled_by_sizes(x):
    sides = torch.tensor(x.shape[2:]) - 5
    return x * (2 / sides + sides.sqrt()).sum()


def rounded_towards_zero(x):
    return x.new_zeros(int((x.shape[2] - 10) * (math.pi / 100)))


def caught_index(x):
    try:
        return x[:, :, 9]
    except IndexError:
        return x[:, :, :, 2]


def uncaught_index(x):
    try:
        return x[:, :, 9]
    except RuntimeError:
        return x[:, :, 0]


def flags_as_index(x):
    return x[:, torch.arange(x.shape[2]).to(torch.bool).long()]


def shuffled_table(x):
    return x.sum() + torch.zeros(9)[torch.randperm(x.shape[2]).to(x.device)]


def labels_from_sizes(x):
    return F.cross_entropy(x[0, 0], torch.arange(x.shape[2]))


def whole_division(x):
    return torch.arange(x.shape[2]) // (x.shape[3] % 9)


def random_offset(x):
    return x + torch.randint(x.shape[2] % 9, (1,))


def largest_of_none(x):
    return x[:, :, : x.shape[2] % 9].norm(math.inf, 2)


def stated_length(x):
    return x.repeat_interleave(2, 2, output_size=18)


def view_of_a_flip(x):
    return x.transpose(2, 3).flip(2).view(-1) if x.shape[2] > 9 else x.flatten()


def odd_window(x):
    return F.avg_pool2d(x, (x.shape[2] | 1, 1 << (x.shape[3] % 4 ^ 1)))


def sorted_into_a_table(x):
    return torch.zeros(9)[x[0, 0].argsort(0)]


def scattered_by_a_fixed_mask(x):
    return x.masked_scatter(torch.tensor([True, False]).view(2, 1, 1), torch.zeros(60))


def random_rows(x):
    return x[:, :, torch.randint(x.shape[2], (3,)) // 2]


HABITS = [
    *(sorted_into_a_table, scattered_by_a_fixed_mask, random_rows),
    *(scaled_by_sizes, rounded_towards_zero, caught_index, uncaught_index, flags_as_index, shuffled_table),
    *(labels_from_sizes, whole_division, random_offset, largest_of_none, stated_length, view_of_a_flip),
    *(by_type, looked_up, memoized, rounded, square_of_tokens, shrinking_window, caught, view_of_a_transpose),
    *(old_constructor, mask_worked_out_twice, pieces, cropped_to_nothing, too_few_for_top_k, decomposed, spectrum),
    *(folded, view_of_a_pooled_sequence, worded_guard, unpacked, common_divisor, sampled, layer_drop),
    *(odd_window, relative_positions, clamped_positions, view_of_a_roll),
]


def assert_exact(module, input="1x2xHxW", training=False):
    report = convspec.sizes(convspec.from_torch(module, input, training=training))
    assert report.ok
    for h, w in product(range(1, 14), repeat=2):
        point = {"H": h, "W": w}
        try:
            result = module.train(training)(torch.rand(1, 2, h, w))
        except (RuntimeError, ValueError, LookupError, AssertionError):
            result = None
        assert sweep_models.admits(report.sizes, point) == (result is not None), point
        said = {tuple(evaluate(size, point) for size in y.shape) for y in report.graph.outputs.values()}
        for y in result if isinstance(result, tuple) else [] if result is None else [result]:
            assert tuple(y.shape) in said, point


@pytest.mark.parametrize("forward", HABITS)
def test_a_habit_gets_exactly_the_sizes_that_run(forward):
    assert_exact(calling(forward))


def test_batch_norm_in_training_needs_two_values():
    assert_exact(nn.Sequential(nn.MaxPool2d(4), nn.BatchNorm2d(2)), training=True)


def test_a_weight_that_forward_writes_to_is_put_back_after_each_path():
    def forward(self, x):
        self.conv.weight.data.mul_(2)
        return self.conv(x if x.shape[2] % 2 else x[:, :, 1:])

    module = model(forward, conv=nn.Conv2d(2, 2, 3))
    before = module.conv.weight.clone()
    assert convspec.sizes(convspec.from_torch(module, "1x2xHxW")).sizes.values["H"].min == 3
    assert torch.equal(module.conv.weight, before)


def test_the_paths_of_different_modules_add_up():
    """Forty modules with four paths each would be 4**40 paths if they multiplied."""

    def resized(x):
        if x.shape[2] % 2:
            x = F.pad(x, (0, 0, 0, 1))
        return x if x.shape[3] > 4 else F.pad(x, (0, 5 - x.shape[3]))

    assert_exact(nn.Sequential(*(calling(resized) for _ in range(40))))


@pytest.mark.parametrize("kind", [deque, OrderedDict, SimpleNamespace])
def test_what_a_module_leaves_in_its_argument_is_joined_like_its_result(kind):
    def store(self, x, skips):
        y = F.pad(x, (0, 1)) if x.shape[3] % 9 == 0 else x
        skips.append(y) if kind is deque else (skips if kind is OrderedDict else vars(skips)).update(y=y)

    def forward(self, x):
        self.part(x, skips := kind())
        return torch.stack([x, skips.pop() if kind is deque else skips["y"] if kind is OrderedDict else skips.y])

    assert_exact(model(forward, part=model(store)))


def test_a_module_that_reshapes_its_input_in_place_on_one_path():
    def flip(x):
        return x.transpose_(2, 3).sum() if x.shape[3] % 9 == 0 else x.abs().exp().sum()

    def forward(self, x):
        self.part(y := x.clone())
        return torch.stack([x, y])

    assert_exact(model(forward, part=calling(flip)))


def test_sizes_in_a_tensor_are_rounded_as_float32():
    def forward(x):
        in_torch, in_python = int(torch.tensor(x.shape[2]) * 0.7), int(x.shape[2] * 0.7)
        return torch.stack([x[:, :, :in_torch], x[:, :, :in_python]])

    with pytest.raises(RuntimeError):
        forward(torch.zeros(1, 2, 90))
    report = convspec.check(convspec.from_torch(calling(forward), "1x2xH", sizes={"H": {"min": 85, "max": 95}}))
    assert report.diagnostics[0].counterexample == {"H": 90}


def test_a_guard_on_sizes_counts_behind_a_branch_on_values():
    def guarded(x):
        assert x.shape[2] % 2
        return x

    module = model(lambda self, x: self.part(x) if x.mean() < 0 else x, part=calling(guarded))
    assert convspec.check(convspec.from_torch(module, "1x2xHxW")).status == "partial"


def test_a_loop_over_a_size_is_decided_only_under_a_bounded_claim():
    module = calling(lambda x: sum(x[:, :, row + 2] for row in range(x.shape[2] // 2)))
    assert convspec.check(convspec.from_torch(module, "1x2xHxW")).status == "partial"
    assert convspec.check(convspec.from_torch(module, "1x2xHxW", sizes={"H": {"min": 3, "max": 12}})).ok
    assert convspec.check(convspec.from_torch(module, "1x2xHxW", sizes={"H": {"min": 2, "max": 12}})).status == "error"


def test_the_text_of_a_size_is_decided_only_under_a_bounded_claim():
    module = calling(lambda x: F.max_pool2d(x, {"4": 8}.get(str(x.shape[2]), 1)))
    assert convspec.check(convspec.from_torch(module, "1x2xHx8")).status == "partial"
    assert convspec.check(convspec.from_torch(module, "1x2xHx8", sizes={"H": {"min": 5, "max": 9}})).ok
    assert convspec.check(convspec.from_torch(module, "1x2xHx8", sizes={"H": {"max": 9}})).status == "error"


@pytest.mark.parametrize(
    ("stored", "others", "status"), [({}, {}, "ok"), ({"11": 0}, {}, "partial"), ({}, {"11": 0}, "partial")]
)
def test_the_text_of_a_size_is_harmless_only_as_the_key_of_an_empty_cache(stored, others, status):
    def forward(self, x):
        key = str(x.shape[2])
        if key not in self.cache:
            self.cache[key] = 1
        return F.max_pool2d(x, self.cache[key])

    def also_elsewhere(self, x):
        key = str(x.shape[2])
        self.cache[key] = 1
        return F.max_pool2d(x, others.get(key, 1))

    module = model(also_elsewhere if others else forward, cache={**stored})
    assert convspec.check(convspec.from_torch(module, "1x2xHxW")).status == status
    assert module.cache == stored


def test_a_module_whose_train_is_its_training_loop_is_read_in_eval_mode():
    module = model(lambda self, x: x.view(7) if self.training else x)
    type(module).train = lambda self, images, labels: None
    assert convspec.check(convspec.from_torch(module, "1x2xHx8")).ok
    assert module.training


@pytest.mark.parametrize("given", [lambda x: x.size(), lambda x: x.shape[2:], lambda x: tuple(x.shape), len])
def test_new_takes_a_size_for_a_shape_and_a_tuple_for_values(given):
    module = calling(lambda x: x.data.new(given(x)).normal_())
    report = convspec.check(convspec.from_torch(module, "3x2xHxW"))
    (y,) = report.graph.outputs.values()
    assert report.ok
    assert tuple(evaluate(size, {"H": 4, "W": 5}) for size in y.shape) == module(torch.zeros(3, 2, 4, 5)).shape


@pytest.mark.parametrize(
    ("width", "expect", "rule"),
    [
        (8, [[1, 2, "_", 4], [1]], "shape-mismatch"),
        (8, {"logits": [1]}, "unknown-name"),
        (8, [1, 2, "H/2", 4], "not-divisible"),
        ("H/2", None, "not-divisible"),
    ],
)
def test_a_fault_in_what_is_declared_stays_an_error_though_the_module_runs(width, expect, rule):
    network = convspec.from_torch(nn.MaxPool2d(2), [1, 2, "H", width], sizes={"H": {"min": 8}}, expect=expect)
    assert [found.rule for found in convspec.check(network).diagnostics if found.severity == "error"] == [rule]


def test_a_module_that_does_otherwise_for_real_is_not_ok():
    module = calling(lambda x: F.max_pool2d(x, 2) if "traced" in repr(x) else x)
    report = convspec.check(convspec.from_torch(module, "1x2x8x8"))
    assert (report.status, [found.rule for found in report.diagnostics]) == ("partial", ["pytorch-disagrees"])


@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_autocast_for_the_inputs_device_works_without_data(device):
    def forward(self, x):
        with torch.autocast(device_type=x.device.type, enabled=False):
            return self.conv(x)

    report = convspec.sizes(convspec.from_torch(model(forward, conv=nn.Conv2d(2, 2, 3, device=device)), "1x2xHx8"))
    assert (report.status, report.sizes.values["H"].min) == ("ok", 3)


def test_a_list_that_a_hook_shares_with_its_module_stays_shared():
    def forward(self, x):
        self.pool(x)
        return F.max_pool2d(self.also.pop(), 3)

    module = model(forward, pool=nn.MaxPool2d(2), seen={"by": {"stage": {"first": (seen := [])}}}, also=seen)
    module.pool.register_forward_hook(lambda _, __, y: seen.extend([y, y]))
    report = convspec.sizes(convspec.from_torch(module, "1x2xHxW"))
    assert (report.status, report.sizes.values["H"].min, seen) == ("ok", 6, [])


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: torch.vmap(lambda y: F.max_pool2d(y, 2))(x),
        lambda x: x[..., : (x > -1).sum(3).max().item()],
        lambda x: F.max_pool2d(x, random.choice([1] * 99 + [4])),
        lambda x: F.max_pool2d(x, 4) if np.random.rand() < 0.01 else x,
        lambda x: torch.zeros(20)[(x.shape[2] * torch.ones(40).long()).where(torch.tensor(True), torch.tensor(0))],
        lambda x: torch.zeros(10**4)[torch.randint(x.shape[2], (1,))],
        lambda x: torch.zeros(10**4)[torch.randint_like(x, x.shape[2]).long() + 1],
        lambda x: torch.zeros(10**4)[torch.randperm(x.shape[2])[:1]],
        lambda x: torch.zeros(10**4)[(torch.rand(1) * x.shape[2]).long()],
        lambda x: torch.zeros(10**4)[x[0, 0, 0].argsort().cumsum(0)],
        lambda x: torch.zeros(10**4)[torch.multinomial(torch.ones(x.shape[2]), 1)],
        lambda x: F.cross_entropy(torch.zeros(1, 10**4), torch.randint(x.shape[2], (1,))),
        lambda x: x.masked_scatter(torch.arange(x.shape[3]) % 2 == 0, torch.zeros(10**4)),
    ],
)
def test_what_cannot_be_followed_is_neither_ok_nor_an_error(forward):
    assert convspec.check(convspec.from_torch(calling(forward), "1x2xHxW")).status == "partial"


@pytest.mark.parametrize("is_remade", [False, True])
def test_a_grid_that_is_kept_from_the_first_call(is_remade):
    def forward(self, x):
        if not hasattr(self, "grid") or (is_remade and self.grid.shape != x.shape):
            self.grid = torch.zeros_like(x)
        return F.max_pool2d(x + self.grid, 2)

    report = convspec.sizes(convspec.from_torch(model(forward), "1x2xHxW"))
    assert report.sizes.values["H"].min == 2
    assert [each.rule for each in report.diagnostics] == ([] if is_remade else ["stateful-forward"])
    assert report.ok == is_remade


def test_a_batch_that_is_restored_through_the_indices_of_max():
    module = calling(lambda x: x.permute(0, 2, 3, 1).reshape(-1, 2).max(1)[1].view(-1, *x.shape[2:]))
    assert [each.severity for each in convspec.check(convspec.from_torch(module, "Nx2xHxW")).diagnostics] == ["info"]


def test_guards_that_contradict_each_other():
    def square(x):
        assert x.shape[2] == x.shape[3]
        return F.max_pool2d(x, 1, 5)

    def forward(self, x):
        assert x.shape[2] > x.shape[3]
        x = self.square(x)
        assert x.shape[3] not in (3, 4, 8)
        return x

    assert convspec.check(convspec.from_torch(model(forward, square=calling(square)), "1x2xHxW")).status == "error"


def test_a_table_of_positions_limits_a_model_without_data():
    module = model(lambda self, x: x + self.table(torch.arange(x.shape[1])), table=nn.Embedding(9, 2, device="meta"))
    report = convspec.sizes(convspec.from_torch(module, "1xLx2"))
    assert report.ok
    assert report.sizes.values["L"].max == 9


def test_two_masks_are_not_taken_for_one():
    def forward(x):
        y = torch.zeros_like(x)
        y[x > 0.5] = x[x > 0.25]
        return y

    assert not convspec.check(convspec.from_torch(calling(forward), "1x2xHxW")).ok


def test_past_the_time_limit_the_answer_is_partial(monkeypatch):
    monkeypatch.setattr(limits, "TRACE_SECONDS", -1)
    report = convspec.sizes(convspec.from_torch(nn.Conv2d(2, 2, 3), "1x2xHxW"))
    assert report.status == "partial"
    assert "takes more than the limit" in report.diagnostics[0].message


def test_random_modules_with_branches():
    tally, wrong = hunt_modules.hunt(range(20, 80))
    assert not wrong
    assert tally["exact"] >= 57


def test_the_rules_agree_with_pytorchs_own_operator_tests():
    verdicts = list(compare_operators.compared([], 1))
    assert [(name, reason) for name, verdict, reason in verdicts if verdict == "wrong"] == []
    assert sum(verdict == "exact" for _, verdict, _ in verdicts) > 500


@pytest.mark.parametrize(
    ("library", "name"),
    [("timm", name) for name in ("test_vit", "tf_mobilenetv3_small_minimal_100", "mobilevit_xxs", "edgenext_xx_small")]
    + [("torchvision", name) for name in ("squeezenet1_1", "lraspp_mobilenet_v3_large")],
)
def test_a_published_model(library, name):
    result = sweep_models.judged(next(model for model in LIBRARIES[library]() if model.name == name))
    assert result[:2] == ("exact", "")
