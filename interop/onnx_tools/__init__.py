"""Reads, checks, rewrites and runs anyone's ONNX file, for `check`, `export` and `onnx` alike."""

import os

# ONNX Runtime's official builds report usage over the network unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
