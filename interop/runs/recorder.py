"""Records a port's training from Python. It does not import TensorFlow."""

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from types import TracebackType
from typing import Any, Self

import numpy as np

from interop.arrays import Array, Tensors
from interop.errors import InputError
from interop.runs.steps import Steps
from interop.runs.writer import RunWriter

_log = logging.getLogger(__name__)


class Recorder:
    """Writes each training step to a run folder, for `tfmirror check`.

    It keeps the first `max_steps` steps, or all of them if that is None. It refuses a folder that
    already holds a run unless `overwrite` is set. Leaving a `with` block closes the run, except by
    an exception: the steps so far stay readable, and the run shows that it was cut short.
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

    def step(
        self,
        inputs: Any,
        targets: Any,
        weights: Mapping[str, Any],
        loss: Any = None,
        gradients: Mapping[str, Any] | None = None,
    ) -> None:
        """Record one step: its batch, the weights before its update, its loss and gradients.

        Values are anything that NumPy can convert. A gradient of None counts as not recorded.
        """
        self._require_open()
        if self._max_steps is None or self._trained < self._max_steps:
            gradients = {} if gradients is None else gradients
            self._writer.append(self._as_steps(inputs, targets, weights, loss, gradients))
        elif self._trained == self._max_steps:
            _log.warning(
                "tfmirror: %s keeps the first %d steps; set max_steps to keep more",
                self._writer.folder.name,
                self._max_steps,
            )
        self._trained += 1

    def finish(self, weights: Mapping[str, Any]) -> None:
        """Store the final weights, so that the last update is checked too, and close the run."""
        self._require_open()
        self._writer.close(self._weights(weights), trained_steps=self._trained)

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

    def _as_steps(
        self,
        inputs: Any,
        targets: Any,
        weights: Mapping[str, Any],
        loss: Any,
        gradients: Mapping[str, Any],
    ) -> Steps:
        x, y = self._array("inputs", inputs), self._array("targets", targets)
        if not (x.ndim and y.ndim and x.size and y.size) or len(x) != len(y):
            raise self._error(
                f"inputs have shape {x.shape} and targets {y.shape}; "
                "both need one row for each example in the batch"
            )
        if loss is not None:
            loss = self._floats("the loss", loss).reshape(-1)
            if loss.size != 1:
                raise self._error(f"the loss must be one number, not {loss.size}")
        tensors = self._weights(weights)
        if not isinstance(gradients, Mapping):
            raise self._error("gradients must be a dict by name, like the weights")
        slopes = {
            name: self._floats(f"the gradient of {name!r}", values)
            for name, values in gradients.items()
            if values is not None
        }
        for name, values in slopes.items():
            if name not in tensors:
                raise self._error(f"there is a gradient for {name!r}, but no such weights")
            if values.shape != tensors[name].shape:
                raise self._error(
                    f"the gradient of {name!r} has shape {values.shape}, "
                    f"and its weights {tensors[name].shape}"
                )
        return Steps(np.array([len(x)]), x, y, _stacked(tensors), loss, _stacked(slopes))

    def _weights(self, weights: Mapping[str, Any]) -> Tensors:
        if not isinstance(weights, Mapping) or not weights:
            raise self._error('weights must be a dict by name, such as {"hidden/kernel": w}')
        tensors = {name: self._floats(repr(name), values) for name, values in weights.items()}
        shapes = {name: values.shape for name, values in tensors.items()}
        for name, shape in shapes.items():
            if not isinstance(name, str) or 0 in shape:
                raise self._error(f"{name!r} needs a text name and at least one value")
        known = self._writer.manifest.tensors
        if known and shapes != known:
            raise self._error(f"the weights are {shapes}, and at step 0 they were {known}")
        return tensors

    def _floats(self, what: str, values: Any) -> Array:
        array = self._array(what, values)
        if array.dtype == np.float16:
            raise self._error(f"{what} is float16; only float32 and float64 can be checked")
        return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)

    def _array(self, what: str, values: Any) -> Array:
        try:
            array = _dense(values)
        except (RuntimeError, TypeError, ValueError) as error:
            raise self._error(f"{what} cannot be read as an array: {error}") from None
        if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
            raise self._error(f"{what} must hold numbers, not {array.dtype}")
        return array

    def _require_open(self) -> None:
        if self._writer.manifest.closed:
            raise self._error("the run is already closed")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._writer.folder}, step {self._trained}: {problem}")


def _dense(values: Any) -> Array:
    if hasattr(values, "dense_shape") and hasattr(values, "indices"):
        # TensorFlow gives an embedding's gradient as rows and their indices.
        rows = np.asarray(values.values)
        dense = np.zeros(np.asarray(values.dense_shape), rows.dtype)
        np.add.at(dense, np.asarray(values.indices), rows)
        return dense
    return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)


def _stacked(tensors: Tensors) -> Tensors:
    return {name: values[np.newaxis] for name, values in tensors.items()}
