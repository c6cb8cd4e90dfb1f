"""The parts of the PyTorch reader that need no PyTorch."""

import numpy as np
import pytest

from convspec import UsageError
from convspec.cli import main
from convspec.readers.pytorch.inputs import GivenShape, shapes_of


@pytest.mark.parametrize(
    "given",
    [
        *("1x3xHxW", "1X3XHXW", "1×3×H×W", "1 x 3 x H x W", "1,3,H,W", "[1, 3, H, W]", "(1, 3, H, W)", " 1 3 H W "),
        *((1, 3, "H", "W"), [np.int64(1), "3", "H", "W"], ["1x3xHxW"], [(1, 3, "H", "W")]),
    ],
)
def test_a_shape_as_people_type_it(given):
    assert shapes_of(given) == [GivenShape(None, (1, 3, "H", "W"))]


def test_other_inputs():
    assert shapes_of(np.zeros((2, 5))) == [GivenShape(None, (2, 5))]
    assert shapes_of("Nonex3x-1x?") == shapes_of([None, 3, -1, "_"]) == [GivenShape(None, (None, 3, None, None))]
    assert shapes_of(["batch", "pixels"]) == shapes_of("batch,pixels") == [GivenShape(None, ("batch", "pixels"))]
    assert shapes_of(["NxC", "NxC"]) == [GivenShape(None, ("N", "C"))] * 2
    assert (
        shapes_of(["a=1x2", "b=3"])
        == shapes_of({"a": "1x2", "b": [3]})
        == [GivenShape("a", (1, 2)), GivenShape("b", (3,))]
    )


@pytest.mark.parametrize(
    "given", ["", "1x0", "1xx3", "1x2.5", "1x-3", "1xif", "1x" * 40 + "1", 3, [], ["a=1x2", "1x2"]]
)
def test_what_is_no_shape(given):
    with pytest.raises(UsageError):
        shapes_of(given)


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ("net:Net --input 1x3", "pip install torch"),
        ("net:Net --input 1x0", "not a number from 1"),
        ("net.py --input 1x3", "net.py:Net"),
        ("net --input 1x3", "net:Net"),
        ("net.pt", "unpickled"),
    ],
)
def test_no_code_runs_unless_it_is_named_and_can_be_read(arguments, reason, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "net.py").write_text("open('ran', 'w')")
    assert main(["convert", "--to", "spec", *arguments.split()]) == 2
    assert reason in capsys.readouterr().err
    assert not (tmp_path / "ran").exists()
