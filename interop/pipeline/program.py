"""The reference as a whole: its model, and the code before and after that."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from interop.base.errors import TfmirrorError
from interop.graph.graph import UsersNetwork
from interop.numerics.precision import FLOAT32, Precision
from interop.pipeline.preprocess import Preprocess
from interop.system.progress import Progress, silent


@dataclass(frozen=True, eq=False)
class LazyNetwork:
    """A right tokenizer does not pay for the weights, and is checked even if they cannot be had."""

    load: Callable[[], UsersNetwork]
    """It gives the same one each time."""
    input_order: Callable[[], Sequence[str]]

    @cached_property
    def input_names(self) -> Sequence[str]:
        """All that it can take, in the order of its parameters, as far as they are known."""
        try:
            return self.input_order()
        except TfmirrorError:
            return ()


@dataclass(frozen=True, eq=False, kw_only=True)
class Program:
    network: LazyNetwork | None = None
    preprocess: Preprocess | None = None
    postprocess: Callable[..., Any] | None = None
    implied: frozenset[str] = frozenset()
    """The stages that came with the model, and that the user did not ask for."""
    precision: Precision = FLOAT32
    outputs: Sequence[str] | None = None
    """The model's outputs that the port is meant to give, if the user has named them."""
    progress: Progress = silent
