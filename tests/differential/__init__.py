"""The differential tester: random graphs, run optimised, plain and on ONNX Runtime. See docs/limits.md."""

import os

# ONNX Runtime would report its use over the network, and NumPy's threads would only compete with the worker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
