"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from interop.text.printable import printable

DELAY = 0.5
"""Seconds before a bar appears, so that quick work shows none."""


class Progress(Protocol):
    def __call__(self, done: int, total: int, label: str | None = None, /) -> None:
        """With a `label`, the bar goes on to other work."""


def silent(done: int, total: int, label: str | None = None, /) -> None:
    """Shows no progress."""


@contextmanager
def progress(label: str, shown: bool = True) -> Iterator[Progress]:
    if not (shown and sys.stderr.isatty()):
        yield silent
        return
    from tqdm import tqdm

    with tqdm(desc=printable(label), unit=" steps", leave=False, delay=DELAY) as bar:

        def update(done: int, total: int, label: str | None = None, /) -> None:
            if done < bar.n:  # A second pass, such as over the other side's run.
                bar.reset()
            if label is not None:
                bar.set_description_str(label, refresh=False)
            bar.total = total
            bar.update(done - bar.n)

        yield update
