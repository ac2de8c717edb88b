"""A run's steps in the reference's terms: its shapes, its layout, and float64."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from interop.arrays import Array
from interop.checks.matching import Matching
from interop.errors import InputError
from interop.models.protocol import Reference
from interop.numerics.packing import Packing
from interop.runs.reader import Run
from interop.runs.steps import Steps
from interop.verdict import Stage


@dataclass(frozen=True, eq=False)
class Block:
    """Consecutive steps. Weights and gradients are [steps, columns] in `packing`."""

    first: int
    packing: Packing
    batches: Steps
    weights: Array
    after: Array
    """The weights after each step. The run's last step may have none."""
    loss: Array | None
    gradient: Array | None
    with_gradient: frozenset[str]
    """The tensors whose gradient was recorded."""

    def __len__(self) -> int:
        return len(self.weights)

    def records(self, stage: Stage) -> bool:
        return {"loss": self.loss, "gradient": self.gradient}.get(stage, self.after) is not None

    def __getitem__(self, part: slice) -> "Block":
        return Block(
            self.first + part.indices(len(self))[0],
            self.packing,
            self.batches[part],
            self.weights[part],
            self.after[part],
            None if self.loss is None else self.loss[part],
            None if self.gradient is None else self.gradient[part],
            self.with_gradient,
        )


def read_blocks(run: Run, reference: Reference, matching: Matching) -> Iterator[Block]:
    packing = reference.packing

    def finished(first: int, steps: Steps, weights: Array, following: Array) -> Block:
        try:
            inputs, targets = reference.fit(steps.inputs, steps.targets)
        except InputError as error:
            raise InputError(f"{run.folder}, from step {first}: {error}") from None
        gradients = matching.convert(steps.gradients)
        return Block(
            first,
            packing,
            Steps(steps.rows, inputs, targets, {}),
            weights,
            np.vstack([weights[1:], following]),
            None if steps.loss is None else steps.loss.astype(float),
            packing.pack(gradients, len(steps)) if gradients else None,
            frozenset(gradients),
        )

    held: tuple[int, Steps, Array] | None = None
    first = 0
    for steps in run.blocks():
        weights = packing.pack(matching.convert(steps.weights), len(steps))
        if held is not None:
            yield finished(*held, weights[:1])
        held = first, steps, weights
        first += len(steps)
    if held is not None:
        final = run.final_weights() if run.trained_steps == run.steps else None
        if final is None:
            yield finished(*held, np.empty((0, packing.size)))
        else:
            yield finished(*held, packing.pack(matching.convert(_one_step(final)), 1))


def _one_step(tensors: dict[str, Array]) -> dict[str, Array]:
    return {name: values[np.newaxis] for name, values in tensors.items()}
