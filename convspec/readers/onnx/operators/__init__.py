"""The rule of each ONNX operator, by family. One that has none is read by the function that ONNX defines for it."""

from convspec.readers.onnx.operators import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    control_flow,
    generators,
    indexing,
    microsoft,
    norms,
    products,
    quantized,
    rearranging,
    reductions,
    resizing,
    sequences,
    signals,
    vision,
    windows,
)
