"""A file that we run, and whose every intermediate value counts as a recorded layer."""

from pathlib import Path
from typing import Protocol

from interop.base.arrays import Arrays
from interop.base.errors import InputError
from interop.port_files.feeds import Feed
from interop.runs.prediction import Prediction


class PortFailedError(InputError):
    """The file loads, and fails on some inputs."""


class PortFile(Protocol):
    path: Path
    versions: dict[str, str]
    """Of its runtime."""
    feeds: dict[str, Feed]
    """By the file's names for its inputs. `pair_with` fills it."""

    def pair_with(self, inputs: Arrays, *, cubes_are_channels_last: bool = False) -> None:
        """Settle how the file takes inputs like these, which are the reference's.

        A shape does not show where an image has its channels if it has as many rows and columns.
        """

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        """The layers come in the order computed. Raises PortFailedError if the runtime fails."""
