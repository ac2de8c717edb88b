"""Keeps Python's cycle collector from searching many objects that hold no garbage."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def paused() -> Iterator[None]:
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@contextmanager
def importing_framework() -> Iterator[None]:
    """Its objects last as long as the process. Searching them takes a third of the import."""
    with paused():
        yield
        gc.freeze()
