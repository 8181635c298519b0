"""Our strategy as one ONNX step, for devices that have no Python."""
