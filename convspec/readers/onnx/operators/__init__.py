"""The rule of each ONNX operator, by family."""
