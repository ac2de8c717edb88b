"""Brings a port's outputs to the model's names and layout, from one pass of the model a batch."""

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import Any

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.graph.graph import OwnCall, UsersNetwork
from interop.layers.outputs import distance, in_layout_of, pair_outputs
from interop.layers.records import NEAR
from interop.pipeline.model_inputs import for_the_model
from interop.pipeline.program import Program
from interop.pipeline.sources import Source
from interop.runs.prediction import Prediction


@dataclass(frozen=True, eq=False)
class Arranged:
    """One prediction in the model's terms. Its arrays are read from disk on each call."""

    inputs: Callable[[], Tensors]
    outputs: Callable[[], Tensors]
    """The port's own."""
    others: Callable[[], Tensors]
    """The reference's, for those that the port did not record."""
    as_returned: Callable[[Tensors], Any]
    instead: Callable[[], Tensors] | None
    """The reference's own outputs, if the port's are plainly wrong."""


class ArrangedBatches:
    def __init__(self, program: Program, network: UsersNetwork) -> None:
        self._program, self._network, self._shelf = program, network, _Shelf()
        self._known: dict[int, Arranged | None] = {}

    def get(self, batch: int, prediction: Prediction, sources: list[Source]) -> Arranged | None:
        """None if its outputs are nothing like the model's, which the network's stage says."""
        if batch not in self._known:
            self._known[batch] = self._arranged(prediction, sources)
        return self._known[batch]

    def _arranged(self, prediction: Prediction, sources: list[Source]) -> Arranged | None:
        inputs = named(for_the_model(self._program, prediction).inputs)
        with self._network.own_calls() as call:
            try:
                reference = call(inputs.get("", inputs))
                inputs = named(reference.inputs)
            except InputError:
                if (stand_in := self._on_own_inputs(call, sources)) is None:
                    return None
                reference = stand_in
        outputs, is_far = {}, False
        paired = pair_outputs(reference.as_graph(), prediction.outputs, self._program.outputs)
        for name, values in paired.values.items():
            expected = reference.outputs[name]
            if values.size == expected.size:
                values = in_layout_of(expected, values)
            elif values.ndim != expected.ndim:  # One that is filtered only has another length.
                return None
            outputs[name] = values = _in_kind_of(expected, values)
            is_far |= values.shape != expected.shape or not distance(values, expected) < NEAR
        if not outputs:
            return None
        others = {name: own for name, own in reference.outputs.items() if name not in outputs}
        put = self._shelf.put
        instead = put(reference.outputs) if is_far else None
        return Arranged(put(inputs), put(outputs), put(others), reference.as_returned, instead)

    def _on_own_inputs(
        self, call: Callable[[Arrays], OwnCall], sources: Sequence[Source]
    ) -> OwnCall | None:
        """If the model refuses the port's inputs, these still show what it returns."""
        if not (sources and self._program.preprocess):
            return None
        try:
            rows = self._program.preprocess.rows(sources)
            inputs = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
            return call(inputs.get("", inputs))
        except (InputError, ValueError):  # The second is for rows of different lengths.
            return None


def _in_kind_of(expected: Array, values: Array) -> Array:
    """A port may record labels as floats, and floats that are whole as integers."""
    is_same = (values.dtype.kind == "f") == (expected.dtype.kind == "f")
    return values if is_same else values.astype(expected.dtype)


class _Shelf:
    """Keeps arrays in a temporary file, so that memory does not grow with the batches."""

    def __init__(self) -> None:
        self._file = TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, tensors: Tensors) -> Callable[[], Tensors]:
        """Returns the function that reads them back."""
        start, names = self._file.seek(0, os.SEEK_END), list(tensors)
        for values in tensors.values():
            np.save(self._file, values)

        def read() -> Tensors:
            self._file.seek(start)
            return {name: np.load(self._file) for name in names}

        return read
