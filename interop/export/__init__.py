"""Carries a trained network to other runtimes, and verifies each copy."""

import interop.onnx_tools  # noqa: F401  # It turns off ONNX Runtime's usage reports.
