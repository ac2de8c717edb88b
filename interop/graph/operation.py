"""What every kind of operation has. The kinds themselves are in `interop.ops`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from interop.graph.evaluator import Span
    from interop.graph.faults import FaultContext, Faults


@dataclass(frozen=True, eq=False)
class Operation:
    """A part of a graph that a cause can speak of. Its text fields name tensors, as a rule."""

    layer: str
    """The name of the layer to blame."""

    def is_in(self, span: "Span") -> bool:
        raise NotImplementedError

    def faults(self, context: "FaultContext") -> "Faults":
        """The ways in which ports get it wrong."""
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Unary(Operation):
    x: str
    output: str

    def is_in(self, span: "Span") -> bool:
        return self.output in span.computed


class Sample:
    """An operation from `x` to `y`, with the shapes of its tensors. Channels come first.

    The conformance test builds it in every framework, and plants each of its faults.
    """

    def __init__(self, operation: Operation, **shapes: tuple[int, ...]) -> None:
        self.operation, self.shapes = operation, shapes
