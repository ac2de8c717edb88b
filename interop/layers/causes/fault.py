"""One way in which one layer may be wrong."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, overriding
from interop.graph.graph import Node
from interop.graph.operations import Unary
from interop.numerics.fitting import Unknown
from interop.numerics.noise import Noise
from interop.text.amounts import number


@dataclass(frozen=True, eq=False)
class Fault:
    id: str
    variant: str
    """Faults with the same id and variant are one mistake, which a port may make in each layer."""
    summary: str
    """It follows the layer's name. `{0}` stands for the value of `unknown`."""
    overrides: Callable[..., Sequence[Node]]
    """Takes the value of `unknown`, if there is one."""
    unknown: Unknown | None = None
    layer: str = ""
    """Empty for a fault in the inputs."""

    def at(self, *values: float) -> "Fault":
        """With its constant settled."""
        if not values:
            return self
        summary = self.summary.replace("{0}", number(values[0]))
        return replace(
            self, summary=summary, overrides=lambda: self.overrides(*values), unknown=None
        )


class Scene(NamedTuple):
    """What a row of faults may look at."""

    evaluator: Evaluator
    tensor: str
    """The one that is off."""
    recorded: Array
    hidden: Array | None = None
    """Padded positions, at which the record may hold anything."""


def edit(tensors: Sequence[str], function: Callable[[Array], Array]) -> Callable[[], list[Node]]:
    """Overrides that pass each of these tensors through a function."""
    return lambda: [overriding([it], [it], lambda x: [function(x)]) for it in tensors]


def activating(op: Unary, function: Callable[..., Array]) -> Callable[..., list[Node]]:
    """An override for an activation. A port's formula may cancel, as x · (1 + tanh) does."""

    def overrides(*constants: float) -> list[Node]:
        def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
            x = noise.stored(inputs[0]) if noise else inputs[0]
            y = function(*constants, x)
            if noise is None:
                return [y]
            size = np.abs(x) + 1.3
            return [noise.stored(y, 4) + noise.in_float32.stored(size, 2) - size]

        return [Node((op.x,), (op.output,), compute)]

    return overrides


def instead(
    output: str, inputs: Sequence[str | None], function: Callable[..., Array], **how: int
) -> Callable[..., list[Node]]:
    """An override that computes `output` anew. A fault's constant comes before the inputs."""
    present = [it for it in inputs if it is not None]

    def overrides(*constants: float) -> list[Node]:
        def compute(*arrays: Array) -> list[Array]:
            given = iter(arrays)
            return [function(*constants, *(None if it is None else next(given) for it in inputs))]

        return [overriding([output], present, compute, **how)]

    return overrides
