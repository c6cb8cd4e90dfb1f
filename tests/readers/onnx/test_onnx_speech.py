"""Published speech models, whose lengths depend on the values that they predict."""

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

import convspec
from convspec.dims.intset import POSITIVE, IntSet
from tests.support.onnx_graphs import session

pytestmark = pytest.mark.models


def solved(path):
    """The sizes that work, and the number of samples that each predicted frame gives."""
    report = convspec.sizes(convspec.load(path))
    assert report.ok
    assert all(node.solved for node in report.graph.nodes)
    (sound,) = report.graph.outputs.values()
    (frames,) = sound.shape[-1].names
    assert frames in report.graph.value_sizes
    return report.sizes.values, sound.shape[-1].evaluate({frames: 1})


def test_piper():
    path = hf_hub_download("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
    sizes, per_frame = solved(path)
    assert (sizes, per_frame) == ({"batch_size": POSITIVE, "phonemes": POSITIVE}, 256)
    opened, scales = session(path), np.float32([0.6, 1, 0.8])
    for length in (1, 3, 20):
        feeds = {"input": np.ones((2, length), "int64"), "input_lengths": np.int64([length] * 2), "scales": scales}
        (sound,) = opened.run(None, feeds)
        assert (sound.shape[:3], sound.shape[3] % per_frame) == ((2, 1, 1), 0)


@pytest.mark.parametrize("file", ["model.onnx", "model_quantized.onnx"])
def test_kokoro(file):
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", f"onnx/{file}")
    sizes, per_frame = solved(path)
    assert (sizes, per_frame) == ({"sequence_length": IntSet.between(1, 512)}, 600)
    opened, feeds = session(path), {"style": np.zeros((1, 256), "float32"), "speed": np.float32([4])}
    (sound,) = opened.run(None, {"input_ids": np.ones((1, 3), "int64"), **feeds})
    assert sound.shape[1] % per_frame == 0
    with pytest.raises(Exception, match="ONNXRuntimeError"):
        opened.run(None, {"input_ids": np.ones((1, 513), "int64"), **feeds})
