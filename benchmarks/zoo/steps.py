"""A batch, a training step, and how a series of steps becomes a run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

import interop

Array = NDArray[Any]
Tensors = dict[str, Array]
STEPS = 6


class Batch(NamedTuple):
    """Each field is an array, a dict of arrays by name, or None."""

    inputs: Any
    targets: Any = None
    sample_weights: Any = None

    def map(self, change: Callable[[Any], Any]) -> "Batch":
        def changed(field: Any) -> Any:
            if isinstance(field, dict):
                return {name: change(values) for name, values in field.items()}
            return None if field is None else change(field)

        return Batch(*map(changed, self))

    @property
    def rows(self) -> int:
        inputs = self.inputs
        return len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)


@dataclass(frozen=True)
class Step:
    batch: Batch
    weights: Tensors
    """Before the update, moving averages included."""
    layers: Tensors
    """The outputs of the layers that draw random numbers."""
    loss: Array
    gradients: Tensors
    updated: Tensors

    def numbers(self) -> Iterator[Array]:
        """Everything that the step computed."""
        yield from self.layers.values()
        yield self.loss
        yield from self.gradients.values()
        yield from self.updated.values()


def write_run(steps: Iterable[Step], path: str | Path) -> None:
    with interop.Recorder(path, max_steps=None) as recorder:
        for step in steps:
            recorder.step(
                step.batch.inputs,
                step.batch.targets,
                step.weights,
                step.loss,
                step.gradients,
                sample_weights=step.batch.sample_weights,
                layers=step.layers or None,
            )
        recorder.finish(step.updated)
