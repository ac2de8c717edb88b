"""A stretch of consecutive training steps, as stacked arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from interop.arrays import Array, Tensors


@dataclass(frozen=True, eq=False)
class Steps:
    """`n` steps. Batches may differ in size, so their rows stand one after another."""

    rows: Array
    """[n] the number of rows in each step's batch."""
    inputs: Array
    """[sum(rows), ...]"""
    targets: Array
    """[sum(rows), ...]"""
    weights: Tensors
    """Each [n, ...], from before the step's update."""
    loss: Array | None = None
    """[n]"""
    gradients: Tensors = field(default_factory=dict)
    """Each [n, ...]. Any or all of the tensors may be missing."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> "Steps":
        start, stop, _ = part.indices(len(self))
        rows = slice(int(self.rows[:start].sum()), int(self.rows[:stop].sum()))
        return Steps(
            self.rows[part],
            self.inputs[rows],
            self.targets[rows],
            {name: values[part] for name, values in self.weights.items()},
            None if self.loss is None else self.loss[part],
            {name: values[part] for name, values in self.gradients.items()},
        )

    @property
    def size(self) -> int:
        """How many numbers the batches and weights hold."""
        return self.inputs.size + self.targets.size + sum(w.size for w in self.weights.values())

    def stacks_with(self, other: "Steps") -> bool:
        """Whether both record the same things, with rows of the same shape."""
        return (
            self.inputs.shape[1:] == other.inputs.shape[1:]
            and self.targets.shape[1:] == other.targets.shape[1:]
            and (self.loss is None) == (other.loss is None)
            and self.gradients.keys() == other.gradients.keys()
        )


def join(parts: Sequence[Steps]) -> Steps:
    """One stretch from several that stack with each other."""
    head = parts[0]
    if len(parts) == 1:
        return head
    losses = [part.loss for part in parts if part.loss is not None]
    return Steps(
        np.concatenate([part.rows for part in parts]),
        np.concatenate([part.inputs for part in parts]),
        np.concatenate([part.targets for part in parts]),
        {name: np.concatenate([part.weights[name] for part in parts]) for name in head.weights},
        np.concatenate(losses) if losses else None,
        {name: np.concatenate([part.gradients[name] for part in parts]) for name in head.gradients},
    )
