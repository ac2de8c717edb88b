"""Carries a trained network to other runtimes, and verifies each copy."""

import interop.models.onnx  # noqa: F401  # It turns off ONNX Runtime's usage reports.
