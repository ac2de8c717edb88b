"""What a port offers to the loop that records it."""

from typing import NamedTuple, Protocol

from interop.base.arrays import Array, Tensors


class Result(NamedTuple):
    loss: float
    gradients: Tensors
    layers: Tensors


class Port(Protocol):
    def weights(self) -> Tensors: ...

    def assign(self, weights: Tensors) -> None: ...

    def arranged(self, values: Array) -> Array:
        """A batch's inputs or targets, in the port's layout."""

    def predict(self, x: Array) -> tuple[Array, Tensors]:
        """The outputs, and the layers."""

    def step(self, x: Array, y: Array) -> Result: ...
