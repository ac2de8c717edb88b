"""What measuring needs from a framework: one step that can be run again and again."""

from collections.abc import Mapping
from typing import Any, Protocol

from interop.base.arrays import Array, Tensors
from interop.models.losses import Loss
from interop.models.protocol import Draws
from interop.numerics.kinks import Kink
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded


class Names(Protocol):
    """The tensors of a step that can be read or fed. Dicts are by weight, or by layer."""

    loss: str | None
    logits: str | None
    mask: str | None
    weights: dict[str, str]
    gradients: dict[str, str]
    ids: dict[str, str]
    """Of a sparse gradient, which then has a row for each."""
    written: dict[str, str]
    layers: dict[str, str]


class Passes(Protocol):
    layers: Tensors
    """The port's outputs, which what follows them starts from."""
    kinks: dict[str, Kink]
    draws: dict[str, Draws]
    precision: Precision
    jumps: bool
    """Whether a rounding can move a value of the forward pass by a whole step."""
    channels: dict[str, int]
    """The axis of a tensor's channels or outputs, where that is not the last."""

    @property
    def trace(self) -> Names: ...

    def run(
        self, fetches: list[str], feeds: Mapping[str, Any] = ..., noise: Noise | None = None
    ) -> Tensors:
        """In float64. With `noise`, every operation rounds as the port might."""

    def shared(self, feeds: Tensors) -> Mapping[str, Any]:
        """Feeds in a form that several runs can use without a copy."""

    def run_in_float32(self) -> tuple[bool, Tensors]:
        """Whether the user's own arithmetic stays finite, and its gradients and kinks' tensors."""

    def loss_of(self, loss: Loss, results: Tensors) -> tuple[Bounded, Bounded]:
        """A loss of the logits, weighted as the model's is, and its slope."""


def as_one_step(values: Array) -> Array:
    """[1, rows, outputs], where every place in a sequence or image counts as a row."""
    return values.reshape(1, -1, values.shape[-1] if values.ndim > 1 else 1)
