"""Keeps TensorFlow's start-up lines off the screen. Nothing here bears on training."""

import os
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet_cpu() -> Iterator[None]:
    """Import TensorFlow inside this. It writes to standard error before it reads its log level."""
    os.environ.update(TF_CPP_MIN_LOG_LEVEL="3", CUDA_VISIBLE_DEVICES="-1")
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as screen:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(screen.fileno(), 2)
