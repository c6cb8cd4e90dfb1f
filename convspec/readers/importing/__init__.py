"""What the readers of ONNX, Keras and PyTorch models share in turning a framework's operators into layers."""
