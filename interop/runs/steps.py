"""A stretch of consecutive training steps, as stacked arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from interop.base.arrays import Array, Arrays, Shapes, Tensors, each, named


@dataclass(frozen=True, eq=False)
class Steps:
    """`n` steps. Batches may differ in size, so their rows stand one after another."""

    rows: Array
    """[n] the number of rows in each step's batch."""
    inputs: Arrays
    """Each [sum(rows), ...]"""
    targets: Arrays
    """Each [sum(rows), ...]. A loss that needs none has {}."""
    weights: Tensors
    """Each [n, ...], from before the step's update."""
    loss: Array | None = None
    """[n]"""
    gradients: Tensors = field(default_factory=dict)
    """Each [n, ...]. Any or all of the tensors may be missing."""
    sample_weights: Arrays = field(default_factory=dict)
    """Each [sum(rows), ...]"""
    layers: Tensors = field(default_factory=dict)
    """Each [n, ...]: the outputs of any of the layers, in the order computed."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Steps":
        start, stop, _ = part.indices(len(self))
        rows = slice(int(self.rows[:start].sum()), int(self.rows[:stop].sum()))

        def by_row(arrays: Arrays) -> Arrays:
            return each(lambda values: values[rows], arrays)

        def by_step(tensors: Tensors) -> Tensors:
            return {name: values[part] for name, values in tensors.items()}

        return Steps(
            self.rows[part],
            by_row(self.inputs),
            by_row(self.targets),
            by_step(self.weights),
            None if self.loss is None else self.loss[part],
            by_step(self.gradients),
            by_row(self.sample_weights),
            by_step(self.layers),
        )

    @property
    def size(self) -> int:
        """How many numbers the batches, weights and layers hold."""
        groups = self.inputs, self.targets, self.sample_weights, self.weights, self.layers
        return sum(values.size for arrays in groups for values in named(arrays).values())

    def stacks_with(self, other: "Steps") -> bool:
        """Whether both record the same things, with rows and layers of the same shape."""
        return (
            self._shapes() == other._shapes()
            and (self.loss is None) == (other.loss is None)
            and self.gradients.keys() == other.gradients.keys()
        )

    def _shapes(self) -> list[Shapes]:
        groups = self.inputs, self.targets, self.sample_weights, self.layers
        return [
            {name: array.shape[1:] for name, array in named(arrays).items()} for arrays in groups
        ]


def join(parts: Sequence[Steps]) -> Steps:
    """One stretch from several that stack with each other."""
    if len(parts) == 1:
        return parts[0]
    losses = [part.loss for part in parts if part.loss is not None]
    return Steps(
        np.concatenate([part.rows for part in parts]),
        _joined_arrays([part.inputs for part in parts]),
        _joined_arrays([part.targets for part in parts]),
        _joined([part.weights for part in parts]),
        np.concatenate(losses) if losses else None,
        _joined([part.gradients for part in parts]),
        _joined_arrays([part.sample_weights for part in parts]),
        _joined([part.layers for part in parts]),
    )


def _joined(parts: Sequence[Tensors]) -> Tensors:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _joined_arrays(parts: Sequence[Arrays]) -> Arrays:
    joined = _joined([named(part) for part in parts])
    return joined if isinstance(parts[0], dict) else joined[""]
