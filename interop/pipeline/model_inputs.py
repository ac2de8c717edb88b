"""Brings a port's inputs to the form that the reference's `preprocess` gives, for the model."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.layers.outputs import in_layout_of
from interop.layers.records import layouts
from interop.pipeline.pairing import pair_inputs, split_rows
from interop.pipeline.program import Program
from interop.runs.prediction import Prediction


def for_the_model(program: Program, prediction: Prediction) -> Prediction:
    """Its inputs may be flat, channels last, without a batch axis, or under other names.

    Only their arrangement changes, and only where its sources show how.
    """
    if not (prediction.sources and program.preprocess and program.network):
        return prediction
    if expected := program.preprocess.of_recorded(prediction.sources):
        with suppress(InputError):
            inputs = _arranged(named(prediction.inputs), expected, program.network.input_names)
            return replace(prediction, inputs=inputs)
    return prediction  # The stage before the network says what is wrong.


def row_like(values: Array, expected: Array) -> Array:
    """One row in the layout of the expected one.

    One that has other sizes stays as it is, as 200×300 does for 300×200.
    """
    if values.size != expected.size or not values.size:
        return values
    values, expected = values[np.newaxis], expected[np.newaxis]
    sizes = [size for size in values.shape if size > 1]
    fits = any(
        sizes == [expected.shape[axis] for axis in layout.order if expected.shape[axis] > 1]
        for layout in layouts(values.shape, expected.shape)
    )
    return (in_layout_of(expected, values) if fits or len(sizes) == 1 else values)[0]


def _arranged(recorded: Tensors, expected: list[Tensors], order: Sequence[str]) -> Arrays:
    pairs = pair_inputs(recorded, expected[0], order)
    arranged = dict(recorded)
    for own, name in pairs.items():
        like = [row[own] for row in expected]
        rows = list(map(row_like, split_rows(name, recorded[name], like), like))
        if len({row.shape for row in rows}) == 1:
            arranged[name] = np.stack(rows)
    extra = {name: values for name, values in arranged.items() if name not in pairs.values()}
    # Inputs that have only a position must keep it.
    if not extra or all(name and not name.isdigit() for name in (*pairs, *extra)):
        arranged = {own: arranged[pairs[own]] for own in expected[0] if own in pairs} | extra
    return arranged.get("", arranged)
