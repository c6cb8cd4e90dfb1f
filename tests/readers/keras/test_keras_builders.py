"""Code that builds a Keras model. Which sizes work is held against building it at each."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import keras
import numpy as np
import pytest

import convspec
from convspec.diagnostics import NetworkError
from convspec.readers.keras.building import read_built
from convspec.readers.models import building
from convspec.readers.models.finding import models_of
from convspec.readers.python import source
from convspec.readers.python.importing import Importer
from convspec.readers.python.target import CodeOptions, named_by
from tests.readers.keras import builders
from tests.support.commands import run

pytestmark = pytest.mark.frameworks

FILE = Path(builders.__file__)


@contextmanager
def built(call, file=FILE, **options):
    """In this process, to import Keras only once."""
    target, text = named_by(f"{file}:{call}"), source.read(file)
    with ExitStack() as stack:
        importer = Importer({}, whole=options.get("whole", False))
        yield building.built(models_of(target, text)[0], text, CodeOptions(**options), importer, stack).network


def error_of(call, **options):
    with built(call, **options) as network:
        return convspec.check(network).diagnostics[0]


def comment_at(span):
    return FILE.read_text().splitlines()[span.line - 1].partition("# ")[2]


def builds(name, size):
    try:
        return all(getattr(builders, name)(size).output_shape[1:])
    except ValueError:
        return False


@pytest.mark.parametrize(
    ("name", "line", "nearest", "tried"),
    [
        ("unet", "joins", "352 or 360", range(14, 26)),
        ("classifier", "runs out", "18 or more", range(15, 20)),
        ("blocks", "joins inside", "9 or 12", range(8, 13)),
    ],
)
def test_a_failure_has_its_line_and_the_sizes_at_which_the_whole_model_builds(name, line, nearest, tried):
    with built(name) as network:
        found, sizes = convspec.check(network).diagnostics[0], convspec.sizes(network)
    assert comment_at(found.span) == line
    assert any(text.endswith(f"images of {nearest}") for text in found.help)
    assert sizes.ok
    assert [n for n in tried if n in sizes.sizes.values["H"]] == [n for n in tried if builds(name, n)]


def test_the_layer_that_rounds_is_marked():
    assert [comment_at(label.span) for label in error_of("unet").labels] == ["rounds"]


def test_code_that_reads_a_size_is_followed_no_further_than_that():
    with built("reads_sizes") as network:
        assert convspec.check(network).diagnostics[0].help[-1].endswith("images of 8 or 12")
        assert convspec.sizes(network).status == "partial"


@pytest.mark.parametrize(
    ("call", "words"),
    [("stacked", "return_sequences=True"), ("unsized", "pool globally"), ("misfit", "images of 28")],
)
def test_the_usual_slips_get_their_fix(call, words):
    found = error_of(call)
    assert (found.severity, words in found.help[0]) == ("error", True)


def test_a_failure_that_no_shape_explains_is_kerass_own_error():
    with pytest.raises(NetworkError, match=r"raised .*Fussy") as caught:
        error_of("unexplained")
    assert caught.value.diagnostics[0].rule == "model-error"


def test_a_failure_that_the_code_catches_is_none():
    with built("careful") as network:
        assert convspec.check(network).ok


def test_a_model_that_builds_has_its_own_weights_and_the_insides_of_its_layers():
    x = np.random.default_rng(0).uniform(0, 255, (2, 9, 9, 1)).astype("float32")
    model = builders.blocks(9)
    network = read_built(keras, lambda: model, model, ())
    assert convspec.verify(network).ok
    assert network.graph.params == model.count_params()
    np.testing.assert_allclose(*convspec.run(network, x).values(), model(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "as_built"), [("Halving", "ok"), ("Weighted", "partial")])
def test_a_layer_that_reads_sizes_or_has_weights_of_its_own_is_not_vouched_for(name, as_built):
    with built(f"with_layer({name!r})") as network:
        assert (convspec.check(network).status, convspec.sizes(network).status) == (as_built, "partial")


@pytest.mark.parametrize("call", ["Subclassed", "blocks"])
def test_an_input_and_claims_can_be_given(call):
    with built(call, inputs=["Nx3*kx6x1"], expects=["Nx3*kx6x2"]) as network:
        assert convspec.check(network).ok
    found = error_of(call, inputs=["NxHx6x1"], claims=["H: {min: 3}"])
    assert found.counterexample == {"H": 4}


def test_a_subclassed_model_needs_an_input():
    with pytest.raises(building.Incomplete, match="--input"):
        error_of("Subclassed")


def test_keras_2_is_followed_too(tmp_path):
    (file := tmp_path / "old.py").write_text(
        FILE.read_text().replace(
            "import keras\nfrom keras import layers, ops", "import tf_keras as keras\nfrom tf_keras import layers"
        )
    )
    for name, nearest in (("unet", "352 or 360"), ("classifier", "18 or more")):
        assert any(text.endswith(nearest) for text in error_of(name, file=file).help)


def test_the_command_fixes_the_code(tmp_path):
    (file := tmp_path / "model.py").write_text(FILE.read_text())
    assert run("check", f"{file}:residual", "--fix")[0] == 0
    assert file.read_text() == FILE.read_text().replace("Conv2D(3, 3)", 'Conv2D(3, 3, padding="same")')
