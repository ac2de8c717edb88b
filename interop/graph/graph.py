"""A model's forward pass on one batch, as a graph of float64 operations, whatever its framework."""

from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, Protocol

from interop.base.arrays import Array, Arrays, Tensors
from interop.graph.operation import Operation
from interop.numerics.noise import Compute, Noise
from interop.numerics.precision import FLOAT32, Precision

Form = Literal["pointwise", "add", "multiply", "select", "reduction", "product", "softmax", "other"]
"""What a node does, as far as the search for a spelled-out layer needs to know.

`add` and `multiply` include their inverses. They and `select` are pointwise too.
"""


class RoundedOperand(NamedTuple):
    """An input that a port quantizes for one node. Its other readers get it as it is."""

    tensor: str
    rounded: Callable[[Array, Array, Noise | None], Array]
    """From its exact values and a rerun's, which show how near a tie must be to fall either way."""


@dataclass(frozen=True, eq=False)
class Node:
    """Text in a node is a tensor's name. It gets floats as float64, and must not write to them."""

    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    compute: Compute
    layer: str = ""
    """The layer that it is part of, by the name that a verdict would blame."""
    only_moves: bool = False
    """Whether it only passes numbers on, as a reshape does, or gives no floats."""
    jumps: bool = False
    """Whether a rounding of its input can move its output by a whole step, as in an argmax."""
    form: Form = "other"
    rounds: RoundedOperand | None = None
    """The evaluator applies it, and `compute` does not."""


class Heads(NamedTuple):
    """Of an attention. A port may hold them split or merged."""

    depth: int
    may_be_permuted: bool = False
    """Whether the order within a head is the port's choice, as it is for queries and keys."""


class Layer(NamedTuple):
    """A tensor that a port may have recorded."""

    tensor: str
    name: str
    """The layer's. One layer may give several tensors, such as those round its activation."""
    kind: str
    label: str = ""
    """What a port would call this very tensor, if not by the layer's name."""
    role: str = ""
    """What porters call its value, such as "rotated queries"."""
    is_part: bool = False
    """Whether it is a value inside its layer, which only its role tells from the others."""
    only_if_right: bool = False
    """Whether no wrong record is ever taken for it, as for a mere step that has no name."""
    heads: Heads | None = None
    masked_as: float | None = None
    """If it holds scores after a mask, what the hidden ones are. A port has its own number."""

    @property
    def title(self) -> str:
        """What a verdict calls it."""
        return f"{self.name}: {self.role}" if self.is_part else self.name


@dataclass(frozen=True, eq=False)
class Graph:
    nodes: Sequence[Node]
    """In the order computed. Only those that the outputs need."""
    given: Tensors
    """The inputs, weights and constants, in any type."""
    inputs: dict[str, str]
    """The tensor of each input, by its name. A lone one is named ""."""
    outputs: dict[str, str]
    layers: Sequence[Layer]
    """In the order computed. A tensor that several layers give is judged as the first's."""
    operations: Sequence[Operation] = field(default_factory=tuple)
    """The layers that the framework itself names, in the order computed."""
    channels_first: bool = False
    precision: Precision = FLOAT32
    """What the user's own call of the model computes in."""
    lone_name: str = ""
    """What the model itself calls a lone output, which `outputs` names ""."""
    inner: Sequence[Layer] | None = None
    """The values inside its layers that a port may have recorded. None until they are sought."""

    @cached_property
    def producers(self) -> dict[str, int]:
        """For each tensor that is computed, its node's place in `nodes`."""
        return {tensor: place for place, node in enumerate(self.nodes) for tensor in node.outputs}

    @cached_property
    def layers_of(self) -> dict[str, list[Layer]]:
        """By tensor."""
        found: dict[str, list[Layer]] = {}
        for layer in self.layers:
            found.setdefault(layer.tensor, []).append(layer)
        return found

    @cached_property
    def first_use(self) -> dict[str, int]:
        places = reversed(list(enumerate(self.nodes)))
        return {tensor: place for place, node in places for tensor in node.inputs}

    @cached_property
    def worth_keeping(self) -> set[str]:
        """The layers' tensors, and the computed ones that several layers read, as a mask is."""
        kept, first_readers = set(self.layers_of), dict[str, str]()
        for node in self.nodes:
            for tensor in node.inputs:
                if first_readers.setdefault(tensor, node.layer) != node.layer:
                    kept.add(tensor)
        return kept & self.producers.keys()

    @cached_property
    def varying(self) -> set[str]:
        """The tensors that depend on an input."""
        return self.computed_from(self.inputs.values())

    def computed_from(self, tensors: Iterable[str]) -> set[str]:
        """These, and all that depend on one of them."""
        found = set(tensors)
        for node in self.nodes:
            if not found.isdisjoint(node.inputs):
                found.update(node.outputs)
        return found

    def unrounded(self) -> "Graph":
        """As the model itself computes, with no operand quantized."""
        if not any(node.rounds for node in self.nodes):
            return self
        nodes = [replace(node, rounds=None) if node.rounds else node for node in self.nodes]
        return replace(self, nodes=nodes)

    @cached_property
    def widened(self) -> Tensors:
        """Some of `given` in float64, which its evaluators share."""
        return {}

    def channel_axis(self, rank: int) -> int:
        return 1 if self.channels_first and rank > 3 else rank - 1


def needed(nodes: Sequence[Node], tensors: Sequence[str]) -> list[Node]:
    """Those of the nodes, which are in the order computed, that these tensors need."""
    wanted, kept = set(tensors), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.outputs):
            wanted.update(node.inputs)
            kept.append(node)
    return kept[::-1]


class Network(Protocol):
    """What the check of inference needs from a model."""

    name: str
    start: Tensors
    """Every weight, trained or not."""
    versions: dict[str, str]
    input_names: Sequence[str]
    """The inputs that it cannot do without, where it says so."""
    tied: Collection[str]
    """The weights that it holds under several names."""

    def shaped(self, inputs: Arrays) -> Arrays:
        """The inputs as the model takes them. Raises InputError if they cannot be."""

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        """Inference on shaped inputs, with these weights in place of its own.

        Raises InputError if it fails or is random, and so may a node's `compute`.
        """

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors | None:
        """What the user's own call gives, with nothing traced. None if it cannot be made."""


class OwnCall(NamedTuple):
    """One plain call of the user's model, with its own weights."""

    inputs: Arrays
    """Shaped."""
    outputs: Tensors
    """Named as its graph's are."""
    as_returned: Callable[[Tensors], Any]
    """Any such outputs, copied into the structure and types that the model returns."""
    lone_name: str = ""

    def as_graph(self) -> Graph:
        """One that only gives these outputs."""
        outputs = {name: name for name in self.outputs}
        return Graph((), self.outputs, {}, outputs, (), lone_name=self.lone_name)


class UsersNetwork(Network, Protocol):
    """One that the user's own code runs before and after."""

    input_order: Sequence[str]
    """All the inputs that it can take, in the order of a list of them."""

    def own_calls(self) -> AbstractContextManager[Callable[[Arrays], OwnCall]]:
        """The function shapes its inputs. It raises InputError if the model refuses them."""

    def as_taken(self, inputs: Arrays) -> Any:
        """Shaped inputs, copied into the structure and types that the model takes."""
