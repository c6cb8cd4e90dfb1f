"""`settings` in Python, with the values that people have at hand."""

import numpy as np
import pytest

import convspec
from tests.support.specs import shape_of, spec

TEXT = spec(
    "{type: upsample, scale: zoom}",
    "{type: conv2d, filters: 8, kernel: k}",
    top="constants: {k: 1, zoom: 1}",
    head="convspec: 1\ninput: [1, 3, H, 9]\n",
)


@pytest.mark.parametrize(
    ("settings", "shape"),
    [
        ({"H": np.int64(7)}, [1, 8, 7, 9]),
        ({"H": "7"}, [1, 8, 7, 9]),
        ({"k": (3, 5)}, [1, 8, "H - 2", 5]),
        ({"H": 8, "zoom": 0.5}, [1, 8, 4, 4]),
    ],
)
def test_a_value_means_what_it_would_in_the_spec(settings, shape):
    assert shape_of(TEXT, **settings) == shape


@pytest.mark.parametrize("value", [7.5, None, True, (7, 7)])
def test_a_value_that_is_no_size_is_refused(value):
    with pytest.raises(convspec.UsageError, match="cannot set"):
        convspec.check(convspec.loads(TEXT, settings={"H": value}))


def test_a_name_that_the_network_lacks_is_refused():
    with pytest.raises(convspec.UsageError, match="did you mean `H`"):
        convspec.loads(TEXT, settings={"h": 7})
