"""What `forward` writes on one branch is not seen on another, wherever it is kept."""

import random
import sys
import weakref
from collections import UserDict, deque
from contextvars import ContextVar
from functools import cached_property, lru_cache
from itertools import count
from threading import Event, Lock, Thread, local
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import convspec
from convspec import limits
from convspec.readers.pytorch import reach, scopes
from tests.readers.pytorch.modules import calling, model
from tests.support.commands import run

pytestmark = pytest.mark.frameworks


class Notes:
    seen = False


SEEN, IS_SEEN, IMPORTED, BEHIND_A_PROPERTY = [], False, [], []


def in_a_namespace(self, mark):
    self.space.seen |= mark
    return self.space.seen


def in_an_object(self, mark):
    self.notes.seen |= mark
    return self.notes.seen


def in_a_global_list(self, mark):
    SEEN.extend([1] * mark)
    return bool(SEEN)


def in_a_global(self, mark):
    global IS_SEEN
    IS_SEEN |= mark
    return IS_SEEN


def in_the_class(self, mark):
    self.of_class.extend([1] * mark)
    return bool(self.of_class)


def in_a_default(self, mark, seen=set()):  # noqa: B006
    seen.update([1] * mark)
    return bool(seen)


def in_a_closure():
    seen = False

    def has_seen(self, mark):
        nonlocal seen
        seen |= mark
        return seen

    return has_seen


def assigned_to_its_class(self, mark):
    type(self).is_seen = getattr(self, "is_seen", False) or mark
    return self.is_seen


def assigned_to_a_named_class(self, mark):
    Notes.seen |= mark
    return Notes.seen


def assigned_to_a_function(self, mark):
    assigned_to_a_function.seen = mark or (hasattr(assigned_to_a_function, "seen") and assigned_to_a_function.seen)
    return assigned_to_a_function.seen


def assigned_to_a_python_module(self, mark):
    SETTINGS.IS_SEEN |= mark
    return SETTINGS.IS_SEEN


class Slotted:
    __slots__ = ("seen",)

    def __call__(self, mark):
        self.seen = mark or getattr(self, "seen", False)
        return self.seen


def in_a_slot(self, mark):
    return self.slotted(mark)


def in_a_librarys_object(self, mark):
    return self.table.setdefault("seen", True) if mark else "seen" in self.table


def in_a_large_container(self, mark):
    self.rows[1500].extend([1] * mark)
    return bool(self.rows[1500])


def under_a_computed_name(self, mark):
    getattr(self, f"list{len(self.rows)}").extend([1] * mark)
    return bool(getattr(self, f"list{len(self.rows)}"))


def in_an_array(self, mark):
    self.array[0] += mark
    return bool(self.array[0])


def in_a_thread_local(self, mark):
    LOCAL.seen = mark or getattr(LOCAL, "seen", False)
    return LOCAL.seen


def in_a_context(self, mark):
    CONTEXT.set(CONTEXT.get() or mark)
    return CONTEXT.get()


def behind_a_bound_method(self, mark):
    self.extend([1] * mark)
    return bool(self.count(1))


def behind_weak_references(self, mark):
    WEAK().seen |= mark
    PROXY.seen |= mark
    return WEAK().seen or PROXY.seen


@lru_cache
def memoized_notes():
    return {}


def in_what_a_function_has_cached(self, mark):
    return memoized_notes().setdefault("seen", True) if mark else "seen" in memoized_notes()


class Lookup:
    @cached_property
    def found(self):
        return BEHIND_A_PROPERTY


def behind_a_cached_property(self, mark):
    Lookup().found.extend([1] * mark)
    return bool(Lookup().found)


def behind_an_import(self, mark):
    from tests.readers.pytorch.test_state import IMPORTED

    IMPORTED.extend([1] * mark)
    return bool(IMPORTED)


def in_a_buffers_data(self, mark):
    if mark:
        self.flag.data = torch.ones(1)
    return bool(self.flag)


def in_a_buffers_shape(self, mark):
    self.flag.resize_(len(self.flag) + mark)
    return len(self.flag) > 1


def as_a_new_layer(self, mark):
    if mark:
        self.added = nn.ReLU()
    return hasattr(self, "added")


SETTINGS, LOCAL, CONTEXT = sys.modules[__name__], local(), ContextVar("seen", default=False)
REFERRED = Notes(), Notes()
WEAK, PROXY = weakref.ref(REFERRED[0]), weakref.proxy(REFERRED[1])
KEEPERS = [
    *(in_a_namespace, in_an_object, in_a_global_list, in_a_global, in_the_class, in_a_default, in_a_closure()),
    *(assigned_to_its_class, assigned_to_a_named_class, assigned_to_a_function, assigned_to_a_python_module),
    *(in_a_slot, in_a_librarys_object, in_a_large_container, under_a_computed_name, in_an_array, in_a_thread_local),
    *(in_a_context, behind_a_bound_method, behind_weak_references, as_a_new_layer, in_what_a_function_has_cached),
    *(behind_a_cached_property, behind_an_import, in_a_buffers_data, in_a_buffers_shape),
]


def keeping(forward):
    module = model(forward, space=SimpleNamespace(seen=False), notes=Notes(), slotted=Slotted(), table=UserDict())
    module.rows, module.list2000, module.array = [[] for _ in range(2000)], [], np.zeros(1)
    module.extend, module.count = (stack := []).extend, stack.count
    module.register_buffer("flag", torch.zeros(1))
    type(module).of_class = []
    return module


def assert_takes_even_or_above_10(module):
    report = convspec.sizes(convspec.from_torch(module, "1x2xHx8"))
    assert (report.status, [*report.sizes.values["H"].within(1, 12)]) == ("ok", [2, 4, 6, 8, 10, 11, 12])


@pytest.mark.parametrize("has_seen", KEEPERS)
@pytest.mark.parametrize("outer", [lambda part: part, nn.Sequential], ids=["root", "part"])
def test_what_one_path_writes_is_not_seen_on_another_or_afterwards(has_seen, outer):
    def forward(self, x):
        return x if has_seen(self, bool(x.shape[2] > 10)) else F.pixel_unshuffle(x, 2)

    assert_takes_even_or_above_10(outer(module := keeping(forward)))
    assert not has_seen(module, False)


@pytest.mark.parametrize(
    ("make", "mark", "is_marked"),
    [
        (list, lambda held: held.append(1), bool),
        (lambda: torch.zeros(1), lambda held: held.add_(1), bool),
        (count, next, next),
    ],
    ids=["list", "tensor", "iterator"],
)
@pytest.mark.parametrize("is_an_argument", [False, True])
def test_what_the_caller_has_just_made_is_put_back_and_then_seen_by_it(make, mark, is_marked, is_an_argument):
    def part(self, x, held):
        if x.shape[2] > 10:
            mark(held if is_an_argument else self.held)
        return x

    def forward(self, x):
        held = make()
        self.part.held = None if is_an_argument else held
        x = self.part(x, held if is_an_argument else None)
        return x if is_marked(held) else F.pixel_unshuffle(x, 2)

    assert_takes_even_or_above_10(model(forward, part=model(part)))


@pytest.mark.parametrize("has_seen", KEEPERS)
def test_a_second_call_that_fails_is_found_wherever_the_state_is_kept(has_seen):
    def forward(self, x):
        assert not has_seen(self, False)
        return x * has_seen(self, True)

    report = convspec.check(convspec.from_torch(keeping(forward), "1x2xHx8"))
    assert (report.status, [found.rule for found in report.diagnostics]) == ("partial", ["stateful-forward"])


def test_what_another_thread_does_meanwhile_is_not_undone():
    def forward(self, x):
        self.writer.wakes.set()
        self.writer.thread.join()
        return x if x.shape[2] > 10 else x + 1

    writer = Notes()
    writer.waiting, writer.wakes = deque(["a line"]), Event()
    writer.thread = Thread(target=lambda: writer.wakes.wait() and writer.waiting.pop(), daemon=True)
    writer.thread.start()
    assert convspec.check(convspec.from_torch(model(forward, writer=writer), "1x2xHx8")).status == "partial"
    assert not writer.waiting


class ReadOnly(dict):
    def values(self):
        return [[value] for value in super().values()]

    clear = update = None


class Twice(dict):
    def __setattr__(self, name, value):
        self[name] = vars(self)[name] = value


def test_a_containers_own_methods_are_not_relied_on():
    def forward(self, x):
        self.twice.seen |= bool(x.shape[2] > 10)
        return x if self.twice.seen else F.pixel_unshuffle(x, 2)

    module = model(forward, fixed=ReadOnly(width=4), twice=Twice())
    module.twice.seen, module.twice.values, module.twice.clear = False, [1], True
    assert_takes_even_or_above_10(module)
    assert (module.fixed, module.twice.seen, module.twice["seen"]) == ({"width": 4}, False, False)


@pytest.mark.parametrize(
    ("held", "reason"), [(count(), "an iterator"), ([[] for _ in range(3000)], "more than 2,000 objects")]
)
def test_what_cannot_be_put_back_matters_only_to_code_that_names_it_and_branches(held, reason, monkeypatch):
    def checked(forward):
        return convspec.check(convspec.from_torch(model(forward, held=held), "1x2xHx8"))

    monkeypatch.setattr(limits, "STATE_OBJECTS", 2000)
    assert checked(lambda self, x: x if x.shape[2] > 10 else x + 1).ok
    assert checked(lambda self, x: self.held and x).ok
    report = checked(lambda self, x: self.held and (x if x.shape[2] > 10 else x + 1))
    assert (report.status, reason in report.diagnostics[0].message) == ("partial", True)


@pytest.mark.parametrize("rng", [random.Random(0), np.random.RandomState(0), np.random.default_rng(0)])
def test_a_draw_from_a_generator_of_its_own_is_partial(rng):
    module = model(lambda self, x: F.max_pool2d(x, 4) if self.rng.random() < 1e-9 else x, rng=rng)
    assert convspec.check(convspec.from_torch(module, "1x2xHx8")).status == "partial"


def even_or_above_10(x):
    return x if x.shape[2] > 10 else F.pixel_unshuffle(x, 2)


class Merging(nn.Linear):
    """As a layer with LoRA does, it adds an update to its weight for inference."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -1 if mode else 1
        return super().train(mode).requires_grad_(mode)


def test_what_a_modules_own_train_does_is_read_and_undone():
    module, x = Merging(3, 2), torch.rand(1, 3)
    before, network = module.weight.tolist(), convspec.from_torch(module, "1x3")
    assert convspec.check(network).ok
    (y,) = convspec.run(network, x.numpy()).values()
    assert (module.weight.tolist(), module.weight.requires_grad, module.training) == (before, True, True)
    np.testing.assert_allclose(y, module.eval()(x), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_tensors_are_put_back_in_a_module_that_cannot_be_copied():
    def forward(self, x):
        self.conv.bias += 1
        calls.add_(random.randint(1, 9) if self.training else 1)
        self.register_buffer("kept", calls, persistent=False)
        return even_or_above_10(self.conv(x))

    module, calls = model(forward, conv=nn.utils.weight_norm(nn.Conv2d(2, 2, 1)), lock=Lock()), torch.zeros(1)
    module.register_buffer("kept", torch.zeros(1))
    before = {name: x.tolist() for name, x in module.state_dict().items()}, random.getstate()
    assert_takes_even_or_above_10(module)
    assert convspec.check(convspec.from_torch(module, "1x2xHx8", training=True)).status == "partial"
    assert ({name: x.tolist() for name, x in module.state_dict().items()}, random.getstate()) == before
    assert calls == 0


@pytest.mark.parametrize("outer", [lambda part: part, nn.Sequential], ids=["root", "part"])
def test_a_lazy_layer_is_filled_in_afresh_on_each_path(outer):
    def forward(self, x):
        self.norm(self.conv(even_or_above_10(x)))  # of 2 channels or 8
        return self.features["conv"]

    module = model(forward, conv=nn.LazyConv2d(3, 1), norm=nn.LazyBatchNorm2d(), features={})
    module.conv.register_forward_hook(lambda _, inputs, y: module.features.update(conv=y))
    assert_takes_even_or_above_10(outer(module))
    assert (type(module.conv), type(module.norm), module.features) == (nn.LazyConv2d, nn.LazyBatchNorm2d, {})
    assert module(torch.rand(1, 5, 11, 8)).shape == (1, 3, 11, 8)


@pytest.mark.parametrize("make", [torch.randn, torch.ones])
def test_a_memoized_function_keeps_no_tensor_without_data(make, monkeypatch):
    monkeypatch.setattr(limits, "WITNESS_STEPS", 0)
    table = lru_cache(lambda width: make(width))
    assert_takes_even_or_above_10(calling(lambda x: even_or_above_10(x + table(8))))
    assert len(table(8).tolist()) == 8


@pytest.mark.parametrize("make", [lambda n: {"size": n}, lambda n: SimpleNamespace(size=n)])
def test_choosing_between_two_objects_changes_neither(make):
    def forward(self, x):
        chosen, other = (getattr(each, "__dict__", each) for each in (self.choose(x), self.choose.large))
        return F.pixel_unshuffle(x, chosen["size"] * other["size"])

    choose = model(lambda self, x: self.large if x.shape[2] > 10 else self.small, large=make(1), small=make(2))
    assert_takes_even_or_above_10(model(forward, choose=choose))


def test_an_import_in_forward_is_made_once_and_outside_the_trace(tmp_path, monkeypatch):
    def forward(self, x):
        try:
            import late_package.registers as late
        except BaseException:
            return None
        late.package.notes.seen.extend([1] * bool(x.shape[2] > 10))
        return x + late.NOISE if late.package.notes.seen else self.operators["unshuffle"](x, 2)

    (tmp_path / "late_package").mkdir()
    (tmp_path / "late_package" / "notes.py").write_text("seen = []")
    (tmp_path / "late_package" / "registers.py").write_text(
        "import sys, torch, late_package.notes, late_package as package\n"
        "NOISE, STREAM = torch.randn(8), sys.stdout\n"
        "sys.modules['late_registry'].operators['unshuffle'] = torch.pixel_unshuffle"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "late_registry", registry := SimpleNamespace(operators={}))
    assert_takes_even_or_above_10(model(forward, operators=registry.operators))
    late = sys.modules["late_package.registers"]
    assert (type(late.NOISE), late.STREAM, [*registry.operators]) == (torch.Tensor, sys.stdout, ["unshuffle"])


@pytest.mark.parametrize("seen", ["SEEN", "notes.SEEN"])
def test_a_scripts_global_that_only_forward_needs_is_put_back(seen, tmp_path, monkeypatch):
    made = "import collections\nSEEN = collections.deque()\n"
    (tmp_path / "notes.py").write_text(made)
    (tmp_path / "net.py").write_text(f"""{made}import torch, notes
class Net(torch.nn.Module):
    def forward(self, x):
        {seen}.extend([1] * (x.shape[2] > 10))
        return x if {seen} else torch.pixel_unshuffle(x, 2)
""")
    monkeypatch.chdir(tmp_path)
    assert "H is 2 to 8 in steps of 2, or any size from 10" in run("sizes", "net.py:Net", "--input", "1x2xHx8")[1]


data = count()


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_global_with_an_attributes_name_or_a_scripted_module_is_no_obstacle():
    def forward(self, x):
        self.data = scripted(x) if self.training else x.data
        return even_or_above_10(self.data)

    scripted = torch.jit.trace(nn.ReLU(), torch.zeros(1))
    assert_takes_even_or_above_10(model(forward))


def test_a_table_that_every_layer_holds_is_not_saved_for_each(monkeypatch):
    def last(self, x):
        self.table.extend([1] * bool(x.shape[2] > 10))
        return x if len(self.table) > 1000 else F.pixel_unshuffle(x, 2)

    table, saved, real = [0] * 1000, [], reach.Reach.state
    monkeypatch.setattr(scopes, "_CHEAP_TO_SAVE", 2000)
    monkeypatch.setattr(reach.Reach, "state", lambda *args, **options: saved.append(1) or real(*args, **options))
    layers = [model(lambda self, x: self.table and x + 1, table=table) for _ in range(100)]
    assert_takes_even_or_above_10(nn.Sequential(*layers, nn.Sequential(model(last, table=table))))
    assert (len(saved) < 20, len(table)) == (True, 1000)
