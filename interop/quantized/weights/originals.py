"""The model's numbers that a file's constant may have been made from."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph, Node
from interop.ops.dataflow import Dataflow
from interop.ops.weights import Weights
from interop.port_files.quantized import Clamp, Grid, Site
from interop.quantized.weights.folds import UNCHANGED, Affine, Folds

_LAST_STEPS_OF_ACTIVATIONS = ("mul", "div")
"""A GELU that is spelled out may have so little below zero that its range starts there."""


@dataclass(frozen=True, eq=False)
class Original:
    values: Array
    layer: str
    place: int
    """In the graph, of the node that uses it."""
    reader: Node | None = None
    """That node, if it takes these very numbers."""
    is_bias: bool = False


class Originals:
    def __init__(self, graph: Graph) -> None:
        computing = [node for node in graph.nodes if not graph.varying.isdisjoint(node.inputs)]
        self._flow = Dataflow(Evaluator(graph), computing)
        self.folds = Folds(self._flow)
        described = (own for own in graph.operations if isinstance(own, Weights))
        self._biases = {bias for weights in described for bias in weights.biases}
        self._by_size = defaultdict[int, list[Original]](list)
        for original in (*self._stored(), *self._of_constants(), *self._folded()):
            self._by_size[original.values.size].append(original)
        self._repacked: dict[int, list[Original]] = {}
        self._taken, self._latest = set[Original](), 0
        self._after_weights = set[str]()
        """The clamped tensors that a site with weights has been found to give."""

    def of_size(self, size: int) -> list[Original]:
        """The likeliest first. A file has its layers in about the model's order."""

        def rank(own: Original) -> tuple[bool, bool, int]:
            return own in self._taken, own.place < self._latest, abs(own.place - self._latest)

        if size not in self._repacked:
            self._repacked[size] = [*self._packed(size), *self._unpacked(size)]
        return [*sorted(self._by_size[size], key=rank), *sorted(self._repacked[size], key=rank)]

    def take(self, original: Original) -> None:
        self._taken.add(original)
        self._latest = original.place

    def clamp(self, site: Site, original: Original | None) -> Clamp | None:
        """The first that holds its range, of those after the reader, or else of all the others."""
        if original and original.values.size > 1 and not np.ptp(original.values):
            original = None  # A new layer's zeros or ones may have been traced to any other's.
        if original and original.reader:
            clamped = self.folds.clamped_after(original.reader.outputs[0])
        else:
            clamped = [x for x in self.folds.clamped if x not in self._after_weights]
            clamped.sort(key=lambda x: self._flow.place(x) < self._latest)
        if site.operator.lower() in _LAST_STEPS_OF_ACTIVATIONS:
            clamped = [x for x in clamped if self._is_multiplied(x)]
        clamps = (own for x in clamped for own in self.folds.clamps_of(x))
        found = next((own for own in clamps if site.grid and _lies_in(site.grid, own)), None)
        if found and original and original.reader:
            self._after_weights.update(clamped)
        return found

    def round_a_product(self, product: Node) -> tuple[list[Affine], list[Affine]]:
        """What may be folded into its weights from before it, and from its own bias on."""
        x = next(name for name in product.inputs if name in self._flow.varying)
        return self.folds.before(x), self._from_its_bias(product)

    def _is_multiplied(self, tensor: str) -> bool:
        """A converter drops a shift of zero, as of a new normalization."""
        node = self._flow.producer(self._flow.origin(tensor))
        factors = (own.factor for own in self.folds.before(tensor) if not own.shift.any())
        return bool(node and node.form == "multiply") or any(np.any(own != 1) for own in factors)

    def _from_its_bias(self, product: Node) -> list[Affine]:
        floats = filter(self._flow.is_float, self._flow.constants(product))
        # The kernel comes last. With one input for each output, only its rank tells it from a bias.
        others = sorted(map(self._flow.value, floats), key=lambda own: (own.size, own.ndim))[:-1]
        starts = [Affine(np.ones(1), bias.astype(np.float64).ravel()) for bias in others]
        output = product.outputs[0]
        return [own for start in starts or [UNCHANGED] for own in self.folds.after(output, start)]

    def _stored(self) -> Iterator[Original]:
        """Each constant that a layer reads, and any that it was cut from or that it repeats."""
        flow = self._flow
        for node in flow.nodes:
            place = flow.place(node.outputs[0])
            for name in flow.constants(node):
                origin = flow.origin(name)
                if not (flow.is_float(origin) or flow.is_float(name)):
                    continue
                whole, read = flow.value(origin), flow.value(name)
                if read.size == whole.size and read.dtype.kind == whole.dtype.kind:
                    forms = [whole]
                else:
                    forms = [read, whole]
                if read.ndim > 1 and len(read) > 1 and np.array_equal(read[0], read[-1]):
                    forms.append(read[0])
                for values in forms:
                    yield Original(values, node.layer, place, node, is_bias=origin in self._biases)

    def _packed(self, size: int) -> Iterator[Original]:
        """Attention's three projections in one tensor, where the model has one for each."""
        parts = [own for own in self._by_size[size // 3] if own.reader and size % 3 == 0]
        for three in zip(parts, parts[1:], parts[2:], strict=False):
            if len({own.values.shape for own in three}) == 1:
                yield replace(three[0], values=np.stack([own.values for own in three]))

    def _unpacked(self, size: int) -> Iterator[Original]:
        """The reverse."""
        for whole in (own for own in self._by_size[3 * size] if own.reader and size > 1):
            for axis in (axis for axis, length in enumerate(whole.values.shape) if length % 3 == 0):
                yield from (replace(whole, values=own) for own in np.split(whole.values, 3, axis))

    def _of_constants(self) -> Iterator[Original]:
        """A file may compute as it runs what the model's trace has fixed, such as the positions."""
        flow = self._flow
        for place, node in enumerate(flow.graph.nodes):
            if flow.varying.isdisjoint(node.inputs) and not node.only_moves:
                for name in filter(flow.is_float, node.inputs):
                    is_bias = flow.origin(name) in self._biases
                    yield Original(flow.value(name), node.layer, place, is_bias=is_bias)

    def _folded(self) -> Iterator[Original]:
        """The factor and the shift of each chain, as of a normalization that stands alone."""
        for step in self.folds.steps:
            if step.affine is UNCHANGED:
                continue
            place = self._flow.place(step.output)
            for factor, shift in self.folds.after(step.output, step.affine):
                for values in (factor, shift, shift / factor):
                    if values.size > 1:
                        yield Original(values, step.layer, place)


def _lies_in(grid: Grid, clamp: Clamp) -> bool:
    """Moving zero onto a level shifts a range a little."""
    low, high = grid.ends
    return bool(np.all((low > clamp.low - grid.step) & (high < clamp.high + grid.step)))
