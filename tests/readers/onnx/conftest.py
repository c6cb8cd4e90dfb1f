from functools import partial

import pytest


@pytest.fixture
def write(tmp_path):
    """`onnx_graphs.saved`, to a file of the test's own."""
    from tests.support.onnx_graphs import saved  # it needs the onnx package, which `make test` lacks

    return partial(saved, tmp_path / "net.onnx")
