"""ONNX files, as the reference and as the port."""

import os

# ONNX Runtime's official builds report usage over the network unless this is set before they load.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
