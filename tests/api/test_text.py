import pytest

import convspec
from tests.support import ROOT
from tests.support.commands import run


@pytest.mark.parametrize("command", ["check", "verify", "shapes", "sizes"])
@pytest.mark.parametrize("name", ["lenet.yaml", "broken/skip.yaml"])
def test_a_report_prints_as_the_command_does(command, name):
    path = ROOT / "examples" / name
    assert f"{getattr(convspec, command)(convspec.load(path))}\n" == run(command, path)[1]


def test_sizes_print_in_words():
    sizes = convspec.sizes(convspec.load(ROOT / "examples/unet.yaml")).sizes
    assert str(sizes.values["H"]) == "any multiple of 16"
    assert str(sizes) == "N is any size\nH is any multiple of 16\nW is any multiple of 16"


def test_a_failed_assert_shows_the_finding():
    with pytest.raises(AssertionError, match="cannot concatenate height 75"):
        assert convspec.check(convspec.load(ROOT / "examples/broken/skip.yaml")).ok
