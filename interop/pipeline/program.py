"""The reference as a whole: its model, and the code before and after that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from interop.graph.graph import Network
from interop.numerics.precision import FLOAT32, Precision
from interop.pipeline.preprocess import Preprocess
from interop.system.progress import Progress, silent


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    network: Network | None = None
    preprocess: Preprocess | None = None
    postprocess: Callable[..., Any] | None = None
    implied: frozenset[str] = frozenset()
    """The stages that came with the model, and that the user did not ask for."""
    precision: Precision = FLOAT32
    outputs: Sequence[str] | None = None
    """The model's outputs that the port is meant to give, if the user has named them."""
    progress: Progress = silent
