"""Records a port's training from Python. It does not import TensorFlow."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from interop.arrays import Array, Shapes, Tensors, named
from interop.errors import InputError
from interop.runs.batch import Batch, Names, read_batch
from interop.runs.steps import Steps
from interop.runs.values import as_floats, as_tensors
from interop.runs.writer import RunWriter

_log = logging.getLogger(__name__)


class Recorder:
    """Writes each training step to a run folder, for `tfmirror check`.

    Leaving a `with` block closes the run, except by an exception: the steps so far stay readable,
    and the run shows that it was cut short.

    Args:
        path: A new or empty folder.
        max_steps: How many steps to keep, from the first. None keeps them all.
        overwrite: Whether to replace a run that the folder already holds.

    Example:
        with interop.Recorder("port.run") as recorder:
            for x, y in batches:
                loss, gradients = loss_and_gradients(weights, x, y)
                recorder.step(x, y, weights, loss, gradients)
                weights = updated(weights, gradients)
            recorder.finish(weights)
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        max_steps: int | None = 200,
        overwrite: bool = False,
    ) -> None:
        if max_steps is not None and max_steps < 1:
            raise InputError(f"max_steps is {max_steps}; it must be at least 1, or None for all")
        self._writer = RunWriter(Path(path).absolute(), "port", overwrite=overwrite)
        self._max_steps = max_steps
        self._trained = 0
        self._names: Names | None = None

    def step(
        self,
        inputs: Any,
        targets: Any,
        weights: Mapping[str, Any],
        loss: Any = None,
        gradients: Mapping[str, Any] | None = None,
        *,
        sample_weights: Any = None,
        layers: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one step. It is on disk on return, so the arrays are free to change.

        An array is anything that NumPy can convert, or a tensor or variable of TensorFlow, Keras
        or PyTorch. A target, sample weight, gradient or layer of None counts as not recorded.

        Args:
            inputs: The batch, with one row for each example: an array, a list of arrays in the
                model's order, or a dict by name. A list of arrays is read as the rows of one
                array where the number of rows says so. A dict is never in doubt.
            targets: Its targets or labels, in the same forms. None if the loss needs none.
            weights: The weights from before this step's update, by name. They may include state
                that is not trained, such as moving averages and counters.
            loss: The loss of those weights on this batch.
            gradients: Its gradients, under the names of their weights.
            sample_weights: The weight of each example in the loss, in the same forms as `targets`.
            layers: The outputs of any of the layers, by name and in the order computed. A
                dropout layer's output shows the check which elements were dropped.

        Raises:
            TfmirrorError: A value has the wrong shape or type. The step is then not recorded.

        Example:
            recorder.step(
                {"tokens": tokens, "age": age}, labels, weights, loss, gradients,
                sample_weights=class_weights[labels], layers={"dropout": dropped},
            )
        """
        self._require_open()
        if self._max_steps is None or self._trained < self._max_steps:
            with self._naming_the_step():
                batch, guessed = read_batch(inputs, targets, sample_weights, self._names)
                tensors = self._weights(weights)
                step = Steps(
                    np.array([batch.rows]),
                    batch.inputs,
                    batch.targets,
                    _stacked(tensors),
                    None if loss is None else _loss(loss),
                    _stacked({} if gradients is None else _gradients(gradients, tensors)),
                    batch.sample_weights,
                    _stacked({} if layers is None else _layers(layers)),
                )
            self._writer.append(step)
            self._names = batch.names
            if guessed:
                self._tell_the_guess(batch)
        elif self._trained == self._max_steps:
            _log.warning(
                "tfmirror: %s keeps the first %d steps; set max_steps to keep more",
                self._writer.folder.name,
                self._max_steps,
            )
        self._trained += 1

    def finish(self, weights: Mapping[str, Any]) -> None:
        """Store the final weights, so that the last update is checked too, and close the run.

        Args:
            weights: The weights after the last step, under the same names as in `step`.
        """
        self._require_open()
        with self._naming_the_step():
            final = self._weights(weights)
        self._writer.close(final, trained_steps=self._trained)

    def close(self) -> None:
        """Mark the run as whole. Closing twice does no harm."""
        if not self._writer.manifest.closed:
            self._writer.close(trained_steps=self._trained)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if error is None:
            self.close()

    def _weights(self, weights: Mapping[str, Any]) -> Tensors:
        if not isinstance(weights, Mapping) or not weights:
            raise ValueError('weights must be a dict by name, such as {"hidden/kernel": w}')
        tensors = {name: as_floats(repr(name), values) for name, values in weights.items()}
        for name, values in tensors.items():
            if not isinstance(name, str) or not values.size:
                raise ValueError(f"{name!r} needs a text name and at least one value")
        if known := self._writer.manifest.tensors:
            _require_same(tensors, known)
        return tensors

    def _tell_the_guess(self, batch: Batch) -> None:
        _log.warning(
            "tfmirror: in %s, a list of arrays could be several tensors or the rows of one, and "
            "is read as %d input(s) and %d target(s) of %d rows; give a dict, or one array, to "
            "leave no doubt",
            self._writer.folder.name,
            len(named(batch.inputs)),
            len(named(batch.targets)),
            batch.rows,
        )

    @contextmanager
    def _naming_the_step(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise self._error(str(error)) from None

    def _require_open(self) -> None:
        if self._writer.manifest.closed:
            raise self._error("the run is already closed")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._writer.folder}, step {self._trained}: {problem}")


def _require_same(weights: Tensors, known: Shapes) -> None:
    problems = [f"{name!r} is missing" for name in known if name not in weights]
    for name, values in weights.items():
        if name not in known:
            problems.append(f"{name!r} is new")
        elif values.shape != known[name]:
            problems.append(f"{name!r} has shape {values.shape}, and had {known[name]}")
    if problems:
        more = [f"and {len(problems) - 3} more"] if len(problems) > 3 else []
        raise ValueError(f"the weights differ from step 0's: {'; '.join(problems[:3] + more)}")


def _loss(loss: Any) -> Array:
    values = as_floats("the loss", loss).reshape(-1)
    if values.size != 1:
        raise ValueError(f"the loss must be one number, not {values.size}")
    return values


def _gradients(gradients: Mapping[str, Any], weights: Tensors) -> Tensors:
    if not isinstance(gradients, Mapping):
        raise ValueError("gradients must be a dict by name, like the weights")
    slopes = {
        name: as_floats(f"the gradient of {name!r}", values)
        for name, values in gradients.items()
        if values is not None
    }
    for name, values in slopes.items():
        if name not in weights:
            raise ValueError(f"there is a gradient for {name!r}, but no such weights")
        if values.shape != weights[name].shape:
            raise ValueError(
                f"the gradient of {name!r} has shape {values.shape}, "
                f"and its weights {weights[name].shape}"
            )
    return slopes


def _layers(layers: Mapping[str, Any]) -> Tensors:
    if not isinstance(layers, Mapping):
        raise ValueError('layers must be a dict by name, such as {"dropout": dropped}')
    return as_tensors("layers", layers)


def _stacked(tensors: Tensors) -> Tensors:
    return {name: values[np.newaxis] for name, values in tensors.items()}
