"""What a run of training records of a model's weights and layers, whatever its framework."""

from collections.abc import Collection, Iterable

from interop.base.arrays import Tensors
from interop.base.errors import InputError
from interop.base.remarks import Caution, Doubt, Remark, Unchecked
from interop.graph.graph import Graph
from interop.layers.pairs import LayerPair, match_layers
from interop.models.protocol import Model
from interop.numerics.packing import Packing
from interop.runs.steps import Steps

OR_WITHOUT_DROPOUT = (
    ", or turn dropout off in the port and check with without_dropout (--without-dropout)"
)
UNREADABLE_DRAWS = (
    "its draws cannot be read from a record; move it into the data pipeline, "
    "or take it out on both sides for the check"
)


def packing_of(weights: Tensors, trained: Iterable[str]) -> Packing:
    shapes = {name: values.shape for name, values in weights.items()}
    return Packing(shapes, shapes.keys() - trained)


class Recorded:
    def __init__(self, model: Model, first: Steps) -> None:
        self._model, self._first = model, first
        self.weights = {name: steps[0] for name, steps in first.weights.items()}
        """Before the first step."""
        self.pairs: dict[str, LayerPair] = {}
        """By the model's names for its layers."""
        self.doubt: Doubt | None = None

    @property
    def unpaired(self) -> Tensors:
        """The first step's other records of layers, by the port's names."""
        paired = {pair.port_name for pair in self.pairs.values()}
        return {name: steps[0] for name, steps in self._first.layers.items() if name not in paired}

    def layers(self, batch: Steps) -> Tensors:
        """Under the model's names, and in its layout."""
        return {
            name: pair.convert(batch.layers[pair.port_name][0])
            for name, pair in self.pairs.items()
            if pair.port_name in batch.layers
        }

    def pair_the_rest(self, graph: Graph, layers: Collection[str]) -> None:
        """Random layers must have been paired, since what follows one depends on its record."""
        found, self.doubt = match_layers(graph, self._first, self._model.precision)
        left = self.unpaired
        new = (name for name, pair in found.items() if name in layers and pair.port_name in left)
        self.pairs = {name: found[name] for name in new} | self.pairs

    def packing(self, trained: Iterable[str]) -> Packing:
        start = self._model.start
        return packing_of({name: start[name] for name in start if name in self.weights}, trained)

    def require(self, carried: Iterable[str]) -> None:
        if missing := [name for name in carried if name not in self.weights]:
            remedy = "record it with the weights"
            if missing[0] not in self._model.start:
                remedy = "it is no weight of the model, so a run cannot record it; check without it"
            raise InputError(f"the step carries {missing[0]} over from the step before; {remedy}")

    def gaps(self, written: Iterable[str], unmatched: list[str]) -> list[Remark]:
        """For state that the step writes and the run lacks, and for records that fit no layer."""
        remarks: list[Remark] = []
        if state := [name for name in written if name not in self.weights]:
            remarks += [Unchecked("state", names=state), Caution("state-unchecked")]
        if unmatched:
            remarks.append(Unchecked("unmatched-layers", names=unmatched))
        return remarks
