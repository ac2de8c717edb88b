"""A stretch of consecutive training steps, as stacked arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np

from interop.base.arrays import Array, Arrays, Shapes, Tensors, each, named
from interop.runs.layout import BATCH, GROUPS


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
        batch = slice(int(self.rows[:start].sum()), int(self.rows[:stop].sum()))
        groups: dict[str, Any] = {
            group: each(itemgetter(batch if group in BATCH else part), arrays)
            for group, arrays in self.groups.items()
        }
        return Steps(self.rows[part], loss=None if self.loss is None else self.loss[part], **groups)

    @property
    def groups(self) -> dict[str, Arrays]:
        """Every field but `rows` and `loss`, by its name."""
        return {group: getattr(self, group) for group in (*GROUPS, "weights", "gradients")}

    @property
    def size(self) -> int:
        """How many numbers the batches, weights and layers hold."""
        groups = self.inputs, self.targets, self.sample_weights, self.weights, self.layers
        return sum(values.size for arrays in groups for values in named(arrays).values())

    def stacks_with(self, other: "Steps") -> bool:
        """Whether both record the same things, with rows and layers of the same shape."""
        return self._shapes() == other._shapes() and (self.loss is None) == (other.loss is None)

    def _shapes(self) -> list[Shapes]:
        return [
            {name: array.shape[1:] for name, array in named(arrays).items()}
            for arrays in self.groups.values()
        ]


def join(parts: Sequence[Steps]) -> Steps:
    """One stretch from several that stack with each other."""
    if len(parts) == 1:
        return parts[0]
    fields = vars(parts[0])
    return Steps(**{name: _joined([getattr(part, name) for part in parts]) for name in fields})


def _joined(parts: list[Any]) -> Any:
    """One field of several stretches: an array, arrays by name, or None."""
    if isinstance(parts[0], dict):
        return {name: _joined([part[name] for part in parts]) for name in parts[0]}
    return None if parts[0] is None else np.concatenate(parts)
