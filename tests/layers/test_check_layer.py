"""`convspec.testing.check_layer` and `verify` catch a layer whose shape rule is wrong."""

import pytest

import convspec
from convspec.dims import at_least, ceil_div
from convspec.layers import Layer, Window
from convspec.layers.pool import MaxPool
from convspec.testing import check_layer


class EveryOther(Layer):
    name = "every_other"

    def shape(self, need, x):
        need(at_least(x[-1], 2), "input-too-small", "it is too short")
        return (*x[:-1], x[-1] // 2)

    def forward(self, weights, x):
        return x[..., 1::2]


class RoundsUp(EveryOther):
    def shape(self, need, x):
        return (*super().shape(need, x)[:-1], ceil_div(x[-1], 2))


class WrongWhenFree(EveryOther):
    def shape(self, need, x):
        return (super() if isinstance(x[-1], int) else RoundsUp()).shape(need, x)


class TooStrict(EveryOther):
    def shape(self, need, x):
        need(at_least(x[-1], 3), "input-too-small", "it is too short")
        return super().shape(need, x)


class TooLax(EveryOther):
    def forward(self, weights, x):
        return x.reshape(*x.shape[:-1], -1, 2)[..., 1]


class Copies(EveryOther):
    def forward(self, weights, x):
        return x[..., : self.shape(lambda *_: None, x.shape)[-1]]


class Overwrites(EveryOther):
    def forward(self, weights, x):
        x += 1
        return super().forward(weights, x)


class WrongWindows(EveryOther):
    def windows(self, x):
        return (Window(x[-1], x[-1]),)


def test_a_sound_layer_is_tallied():
    assert check_layer(EveryOther, [1, 1, "L"], sizes=range(1, 6)) == (4, 1)


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (RoundsUp, r"\(L=3\): its shape rule gives \[1, 1, 2\], but its forward pass gives \[1, 1, 1\]"),
        (WrongWhenFree, r"\(L=3\): its shape rule gives \[1, 1, 1\], but with free sizes it gives \[1, 1, 2\]"),
        (TooStrict, r"\(L=2\): its shape rule refuses \(it is too short\), but its forward pass gives"),
        (TooLax, r"\(L=3\): its shape rule gives \[1, 1, 1\], but its forward pass refuses"),
        (Copies, "its forward pass calls its shape rule"),
        (Overwrites, "writes to its input"),
        (WrongWindows, r"its windows give \[2\]"),
    ],
)
def test_each_fault_is_named(layer, words):
    with pytest.raises(AssertionError, match=words):
        check_layer(layer, [1, 1, "L"])


@pytest.mark.parametrize("more", [{"sizes": [1]}, {"sizes": []}, {"options": {"kernal": 3}}])
def test_comparing_nothing_is_a_failure(more):
    with pytest.raises(AssertionError, match="ran at no size"):
        check_layer(EveryOther, [1, 1, "L"], **more)


@pytest.mark.parametrize("length", [7, "L"])
def test_verify_catches_a_wrong_rule(monkeypatch, length):
    def rounds_up(self, need, x):
        return (*x[:-1], ceil_div(x[-1], 2))

    text = f"{{convspec: 1, input: [1, 1, {length}], layers: [{{name: pool, type: max_pool1d, kernel: 2}}]}}"
    assert convspec.verify(convspec.loads(text)).ok
    monkeypatch.setattr(MaxPool, "shape", rounds_up)
    assert convspec.shapes(convspec.loads(text)).ok
    first = convspec.verify(convspec.loads(text)).diagnostics[0]
    assert (first.rule, first.layer) == ("executor-disagrees", "pool")
