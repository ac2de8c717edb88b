"""One way in which one layer may be wrong, as nodes that take the place of the right ones."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Node
from interop.numerics.fitting import Unknown
from interop.numerics.noise import Noise
from interop.text.amounts import number

Overrides = Callable[..., Sequence[Node]]
"""Takes the value of a fault's unknown, if it has one."""


@dataclass(frozen=True, eq=False)
class Fault:
    id: str
    variant: str
    """Faults with the same id and variant are one mistake, which a port may make in each layer."""
    summary: str
    """It follows the layer's name. `{0}` stands for the value of `unknown`."""
    overrides: Overrides
    unknown: Unknown | None = None
    layer: str = ""
    """Empty for a fault in the inputs."""
    own: float | None = None
    """The reference's value of `unknown`, which is not worth trying."""
    role: str = ""
    """A port may make the mistake in just the layers of one role, such as cross-attention."""
    rarity: int = 0
    """Beside the other variants of its id. Rarer ones are tried later."""
    spares: int = 0
    """How many of a sequence's first positions it leaves as they were."""

    def at(self, *values: float) -> "Fault":
        """With its constant settled."""
        if not values:
            return self
        summary = self.summary.replace("{0}", number(values[0]))
        return replace(
            self, summary=summary, overrides=lambda: self.overrides(*values), unknown=None
        )


Faults = Iterator[Fault]


class FaultContext(NamedTuple):
    """What an operation may look at to list its faults."""

    evaluator: Evaluator
    tensor: str
    """The one that is off."""
    recorded: Array
    hidden: Array | None = None
    """Padded positions, at which the record may hold anything."""
    agreeing: int | None = None
    """If the record is of sequences, how many of their first positions are right."""

    def value(self, tensor: str) -> Array:
        return self.evaluator.value(tensor)

    def shape(self, tensor: str) -> tuple[int, ...]:
        """A weight is not widened for it."""
        given = self.evaluator.graph.given.get(tensor)
        return (self.value(tensor) if given is None else given).shape


def overriding(
    outputs: Sequence[str],
    inputs: Sequence[str],
    function: Callable[..., Sequence[Array]],
    roundings: int = 8,
) -> Node:
    """A node that rounds its inputs and outputs this many times, as a short sum might."""

    def compute(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        if noise is None:
            return function(*values)
        results = function(*(noise.factor(x, roundings) for x in values))
        return [noise.stored(y, roundings) for y in results]

    return Node(tuple(inputs), tuple(outputs), compute)


def edit(tensors: Sequence[str], function: Callable[[Array], Array]) -> Callable[[], list[Node]]:
    """Passes each of these tensors through a function."""
    return lambda: [overriding([name], [name], lambda x: [function(x)]) for name in tensors]


def with_input(node: Node, tensor: str, function: Callable[[Array], Array]) -> Node:
    """The node, with this input passed through a function. Its other readers get it as it is."""

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        named = zip(node.inputs, inputs, strict=True)
        return node.compute([function(x) if name == tensor else x for name, x in named], noise)

    return replace(node, compute=compute)


def instead(
    output: str, inputs: Sequence[str | None], function: Callable[..., Array], roundings: int = 8
) -> Overrides:
    """Computes `output` anew. The function gets a fault's constant, and then the inputs."""
    present = [name for name in inputs if name is not None]

    def overrides(*constants: float) -> list[Node]:
        def compute(*arrays: Array) -> list[Array]:
            by_name = dict(zip(present, arrays, strict=True))
            return [function(*constants, *(by_name[name] if name else None for name in inputs))]

        return [overriding([output], present, compute, roundings)]

    return overrides
