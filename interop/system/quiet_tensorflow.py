"""Imports TensorFlow for the CPU, without its start-up chatter."""

import os
import sys
import tempfile
from importlib import import_module
from typing import Any

from interop.base.errors import SetupError
from interop.system.collector import importing_framework

QUIET_CPU = {"TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "-1"}
"""The environment for any process that loads TensorFlow's native library."""


def import_tensorflow() -> Any:
    """The `tensorflow` module. A program that imported it earlier keeps its own settings."""
    if "tensorflow" in sys.modules:
        return sys.modules["tensorflow"]
    os.environ.update(QUIET_CPU, KERAS_BACKEND="tensorflow")
    # The library writes to file descriptor 2 before it reads its log level.
    sys.stderr.flush()
    original = os.dup(2)
    with tempfile.TemporaryFile() as chatter, importing_framework():
        os.dup2(chatter.fileno(), 2)
        try:
            tensorflow = import_module("tensorflow")
            tensorflow.config.set_visible_devices([], "GPU")
        except ImportError as error:
            raise SetupError(f"TensorFlow cannot be imported: {error}") from None
        finally:
            os.dup2(original, 2)
            os.close(original)
    tensorflow.get_logger().setLevel("ERROR")
    return tensorflow
