"""Our strategy as one ONNX step, for devices that have no Python. ndonnx traces the engine, and torch has no part."""

import os

# ndonnx imports onnxruntime to work out constants, and that reports telemetry unless it is told not to.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
