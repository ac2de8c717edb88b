"""Runs a file whose batch size is fixed on a multiple of that size, one part after another."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

import numpy as np

from interop.base.arrays import Array, Shapes, Tensors
from interop.base.errors import InputError
from interop.frontends.onnx.inputs import Declared
from interop.graph.graph import Node
from interop.numerics.noise import Noise
from interop.ops.dataflow import POINTWISE


@dataclass(frozen=True)
class Parts:
    count: int = 1
    rows: int = 0
    """In each part."""
    divided: frozenset[str] = frozenset()
    """The inputs that hold a row for each example. Every part gets the whole of the others."""

    def part(self, fed: Tensors, number: int) -> Tensors:
        return {
            name: np.split(values, self.count)[number] if name in self.divided else values
            for name, values in fed.items()
        }

    def joined(self, parts: Sequence[Array]) -> Array:
        """Along the axis that the batch is taken to be."""
        if self.count == 1:
            return parts[0]
        joined = np.concatenate([np.atleast_1d(part) for part in parts], self._axis(parts[0].shape))
        return joined.view(type(parts[0]))

    def nodes(self, nodes: Sequence[Node], shapes: Shapes) -> list[Node]:
        """For the whole batch, from the nodes and shapes of one part."""
        divided, found = set(self.divided), []
        for node in nodes:
            if not divided.isdisjoint(node.inputs):
                divided.update(node.outputs)
                tensors = divided.intersection(node.inputs + node.outputs)
                own = {name: shapes[name] for name in tensors}
                node = replace(node, compute=partial(self._compute, node, own))
            found.append(node)
        return found

    def _compute(
        self, node: Node, shapes: Shapes, inputs: Sequence[Array], noise: Noise | None
    ) -> Sequence[Array]:
        named = list(zip(node.inputs, inputs, strict=True))
        fit = (x.size == self.count * prod(shapes[name]) for name, x in named if name in shapes)
        if node.form in POINTWISE and not any(fit):  # A probe of what it computes, and no batch.
            return node.compute(inputs, noise)
        columns = [
            self._split(name, x, shapes[name]) if name in shapes else [x] * self.count
            for name, x in named
        ]
        results = [node.compute(part, noise) for part in zip(*columns, strict=True)]
        for result in results:
            if [output.shape for output in result] != [shapes[name] for name in node.outputs]:
                raise self.sized_by_values(node.layer)
        return [self.joined(parts) for parts in zip(*results, strict=True)]

    def sized_by_values(self, layer: str) -> InputError:
        return InputError(
            f"it takes batches of {self.rows}, and the size of node {layer} depends on their "
            "values, so they cannot be joined: record batches of that size"
        )

    def _split(self, name: str, values: Array, shape: tuple[int, ...]) -> list[Array]:
        axis = 0 if name in self.divided else self._axis(shape)
        return [part.reshape(shape) for part in np.split(values, self.count, axis)]

    def _axis(self, shape: tuple[int, ...]) -> int:
        return shape.index(self.rows) if self.rows in shape else 0


def parts_of(fed: Tensors, declared: Mapping[str, Declared]) -> Parts:
    sizes = {name: shape[0] for name in fed if (shape := declared[name].shape)}
    misfits = {
        (len(fed[name]), size) for name, size in sizes.items() if size not in (None, len(fed[name]))
    }
    if not misfits:
        return Parts()
    rows, size = min(misfits)
    assert size is not None
    if len(misfits) > 1 or rows % size:
        raise InputError(
            f"the batch has {rows} rows, and the model takes exactly {size}: record "
            "batches of that size, or export the model with a free batch size"
        )
    batches = {name for name, values in fed.items() if values.shape[:1] == (rows,)}
    return Parts(rows // size, size, frozenset(name for name in batches if sizes.get(name) != rows))
