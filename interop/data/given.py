"""Reads the examples that a user gives as `data`."""

import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from interop.base.arrays import Arrays, Tensors, named
from interop.base.errors import InputError
from interop.graph.graph import Network
from interop.runs.batch import read_batch
from interop.runs.steps import Steps

Data = str | os.PathLike[str] | tuple[Any, ...] | Arrays

_PARTS = ("x", "y", "sample_weights")


def read_data(
    data: Data,
    shaped: Callable[[Steps], Steps],
    *,
    is_training: bool = True,
    takes_nan: bool = False,
) -> Steps:
    """All of them as the batch of one step, in the shapes that the model takes."""
    data = data if isinstance(data, str | os.PathLike | tuple) else (data,)
    source = "data" if isinstance(data, tuple) else data
    parts = _from_memory(data) if isinstance(data, tuple) else _from_npz(Path(data), is_training)
    arrays = {
        f"{part}/{name}".rstrip("/"): values
        for part, group in zip(_PARTS, parts, strict=True)
        for name, values in named(group).items()
    }
    first = next(iter(arrays))
    for name, values in arrays.items():
        if values.dtype.kind not in "biuf" or not values.ndim or not values.size:
            raise InputError(f"{source}: {name} must be an array of numbers, with a row an example")
        if (is_refused := np.isinf(values) if takes_nan else ~np.isfinite(values)).any():
            row = np.argwhere(is_refused)[0, 0]
            raise InputError(f"{source}: row {row} of {name} is not finite")
        if len(values) != len(arrays[first]):
            raise InputError(
                f"{source}: {first} has {len(arrays[first])} rows, and {name} has {len(values)}"
            )
    batch = Steps(np.array([len(arrays[first])]), parts[0], parts[1], {}, sample_weights=parts[2])
    try:
        return shaped(batch)
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def read_inputs(data: Data, network: Network, *, takes_nan: bool = False) -> Steps:
    """All the rows as one batch, without any targets. A model may fill missing values in."""

    def shaped(batch: Steps) -> Steps:
        return Steps(batch.rows, network.shaped(batch.inputs), {}, {})

    return read_data(data, shaped, is_training=False, takes_nan=takes_nan)


def _from_memory(data: tuple[Any, ...]) -> list[Arrays]:
    if not 1 <= len(data) <= len(_PARTS) or data[0] is None:
        raise InputError("data must be a file, (x, y) or (x, y, sample_weights)")
    x, y, sample_weights = (*data, None, None)[: len(_PARTS)]
    try:
        batch, _ = read_batch(x, y, sample_weights, None)
    except ValueError as error:
        raise InputError(f"data: {error}") from None
    return [batch.inputs, batch.targets, batch.sample_weights]


def _from_npz(path: Path, is_training: bool) -> list[Arrays]:
    keys, arguments = ("'x' and 'y'", "x=x, y=y") if is_training else ("'x'", "x=x")
    remedy = f"save it with numpy.savez(file, {arguments})"
    if not zipfile.is_zipfile(path):
        problem = f"it is not an .npz file; {remedy}" if path.exists() else "there is no such file"
        raise InputError(f"{path}: {problem}")
    try:
        with np.load(path, allow_pickle=False) as file:
            held = file.files
            wanted = [key for key in held if key.partition("/")[0] in _PARTS]
            arrays = {key: np.asarray(file[key]) for key in wanted}
    except Exception as error:  # From NumPy's header parser, zipfile and its decompressors.
        raise InputError(f"{path} cannot be read as plain arrays: {error}") from None
    parts = [arrays.get(part, _under(f"{part}/", arrays)) for part in _PARTS]
    if not named(parts[0]):
        raise InputError(f"{path} holds {held}, not {keys}; {remedy}")
    return parts


def _under(prefix: str, arrays: Tensors) -> Tensors:
    return {
        key.removeprefix(prefix): array for key, array in arrays.items() if key.startswith(prefix)
    }
