"""Images with as many channels as rows and columns, whose shape does not show their layout."""

from dataclasses import replace
from functools import partial

import numpy as np

from interop.base.arrays import Array, Arrays, each, named
from interop.base.errors import InputError
from interop.base.verdict import Cause
from interop.graph.graph import Network
from interop.inference.ports import Port
from interop.runs.prediction import Prediction

CUBE_CAUSE = Cause(
    "data-layout-differs",
    "the port takes the first axis of an image for its channels and the model the last, or the "
    "reverse, and the shape does not show that; if it is meant to, give the model's inputs with "
    "--data, or record them in the model's layout",
)

_MOVES = ((1, -1), (-1, 1))


def other_readings(inputs: Arrays) -> list[Arrays]:
    """With the channels of each cube moved last, and moved first."""
    if not any(map(_is_cube, named(inputs).values())):
        return []
    return [each(partial(_moved, move), inputs) for move in _MOVES]


def as_in_the_data(port: Port, data: Arrays, network: Network) -> Port:
    """With its inputs in the model's layout, if the data shows that the port has another."""
    cubes = {name: rows for name, rows in named(data).items() if _is_cube(rows)}
    if not cubes:
        return port
    try:
        recorded = named(network.shaped(port.predict(0).inputs))
    except InputError:  # The check of the data says what is wrong.
        return port
    name, rows = next(iter(cubes.items()))
    if name not in recorded or recorded[name].shape[1:] != rows.shape[1:]:
        return port

    def is_in_data(batch: Array) -> bool:
        """Roughly, as a port in half precision holds them. The check of the data is exact."""
        tolerance = 2.0**-7 * np.abs(batch[:1].astype(float)).max()
        return any(np.abs(row.astype(float) - batch[0]).max() <= tolerance for row in rows)

    if not is_in_data(recorded[name]):
        for move in _MOVES:
            if is_in_data(_moved(move, recorded[name])):
                return replace(port, predict=partial(_moved_inputs, port, move))
    return port


def _moved_inputs(port: Port, move: tuple[int, int], index: int) -> Prediction:
    prediction = port.predict(index)
    return replace(prediction, inputs=each(partial(_moved, move), prediction.inputs))


def _is_cube(values: Array) -> bool:
    return values.ndim > 3 and len(set(values.shape[1:])) == 1 and values.shape[1] > 1


def _moved(move: tuple[int, int], values: Array) -> Array:
    return np.moveaxis(values, *move) if _is_cube(values) else values
