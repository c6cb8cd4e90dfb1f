"""Small PyTorch modules for the reader's tests, and their comparison with a network."""

import numpy as np
import torch
from torch import nn

import convspec


def model(forward, **parts):
    module = type("Net", (nn.Module,), {"forward": forward})()
    for name, part in parts.items():
        setattr(module, name, part)
    return module


def calling(function):
    return model(lambda self, x: function(x))


def assert_same_values(network, module, x, weights=None):
    with torch.no_grad():
        wanted = module.eval()(x.clone())
    wanted = wanted if isinstance(wanted, tuple) else (wanted,)
    got = convspec.run(network, x.numpy(), weights)
    assert len(got) == len(wanted)
    for ours, theirs in zip(got.values(), wanted, strict=True):
        assert ours.shape == theirs.shape
        np.testing.assert_allclose(ours, theirs.numpy(), rtol=1e-4, atol=1e-5)
