"""Turns the values of any framework into NumPy arrays, without importing the framework.

Each function raises ValueError, with `what` as the name of the value.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interop.arrays import Array, Tensors


def as_array(what: str, values: Any) -> Array:
    try:
        array = _dense(values)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{what} cannot be read as an array: {error}") from None
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise ValueError(f"{what} must hold numbers, not {array.dtype}")
    return array


def as_floats(what: str, values: Any) -> Array:
    array = as_array(what, values)
    if array.dtype == np.float16:
        raise ValueError(f"{what} is float16; only float32 and float64 can be checked")
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def as_tensors(what: str, values: Mapping[str, Any]) -> Tensors:
    """The entries that are not None, each with a name and at least one value."""
    tensors = {}
    for name, entry in values.items():
        if not isinstance(name, str) or not name:
            raise ValueError(f"{what} need text names that are not empty, and one is {name!r}")
        if entry is not None:
            tensors[name] = as_array(f"{what}[{name!r}]", entry)
            if not tensors[name].size:
                raise ValueError(f"{what}[{name!r}] is empty: its shape is {tensors[name].shape}")
    return tensors


def _dense(values: Any) -> Array:
    if hasattr(values, "dense_shape") and hasattr(values, "indices"):
        # TensorFlow gives an embedding's gradient as rows and their indices, and a sparse tensor
        # as elements and their coordinates.
        parts, indices = np.asarray(values.values), np.asarray(values.indices)
        dense = np.zeros(np.asarray(values.dense_shape), parts.dtype)
        np.add.at(dense, tuple(indices.T) if indices.ndim == 2 else indices, parts)
        return dense
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        return np.asarray(values.to_dense() if getattr(values, "is_sparse", False) else values)
    return np.asarray(values)
