"""Turns the values of any framework into NumPy arrays, without importing the framework.

Each function raises ValueError, with `what` as the name of the value.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.runs.layout import MAX_RANK
from interop.runs.nested import leaves


def as_array(what: str, values: Any) -> Array:
    """Half precision is widened to float32, which holds each of its values exactly."""
    try:
        array = _dense(values)
    except (IndexError, RuntimeError, TypeError, ValueError) as error:
        raise ValueError(f"{what} cannot be read as an array: {error}") from None
    if array.dtype.itemsize < 4 and "float" in array.dtype.name:
        array = array.astype(np.float32)
    if array.ndim > MAX_RANK:
        raise ValueError(f"{what} has {array.ndim} axes, and the limit is {MAX_RANK}")
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise ValueError(f"{what} must hold numbers, not {array.dtype}")
    return array


def as_floats(what: str, values: Any) -> Array:
    array = as_array(what, values)
    return array if array.dtype == np.float32 else array.astype(np.float64, copy=False)


def as_tensors(what: str, values: Mapping[str, Any], *, may_be_empty: bool = False) -> Tensors:
    """The entries that are not None, each with a name."""
    _require_names(what, values)
    tensors = {}
    for name, entry in values.items():
        if entry is not None:
            tensors[name] = as_array(f"{what}[{name!r}]", entry)
            if not tensors[name].size and not may_be_empty:
                raise ValueError(f"{what}[{name!r}] is empty: its shape is {tensors[name].shape}")
    return tensors


def as_arrays(what: str, values: Any, *, may_be_empty: bool = False) -> Arrays:
    """One array, or those in nested tuples, dicts and dataclasses, under dotted names."""
    if isinstance(values, Mapping):
        _require_names(what, values)
    found: dict[str, Any] = {}
    for name, tensor in leaves(values, numbers=True):
        if name in found:
            raise ValueError(f"{what} have two arrays named {name!r}")
        found[name] = tensor
    if "" not in found:
        return as_tensors(what, found, may_be_empty=may_be_empty)
    array = as_array(what, found[""])
    if not array.size and not may_be_empty:
        raise ValueError(f"{what} are empty: their shape is {array.shape}")
    return array


def _require_names(what: str, values: Mapping[Any, Any]) -> None:
    for name in values:
        if not isinstance(name, str) or not name:
            raise ValueError(f"{what} need text names that are not empty, and one is {name!r}")


def _dense(values: Any) -> Array:
    if hasattr(values, "dense_shape") and hasattr(values, "indices"):
        # TensorFlow gives an embedding's gradient as rows and their indices, and a sparse tensor
        # as elements and their coordinates.
        parts, indices = np.asarray(values.values), np.asarray(values.indices)
        dense = np.zeros(np.asarray(values.dense_shape), parts.dtype)
        np.add.at(dense, tuple(indices.T) if indices.ndim == 2 else indices, parts)
        return dense
    # A Keras variable on the PyTorch backend holds its tensor as `value`.
    for tensor in (values, getattr(values, "value", None)):
        if hasattr(tensor, "detach"):
            return _from_torch(tensor)
    if hasattr(values, "numpy"):  # NumPy itself fails on TensorFlow's bfloat16 scalars.
        return np.asarray(values.numpy())
    if str(getattr(values, "dtype", "")) == "mlx.core.bfloat16":  # NumPy cannot read it.
        return np.asarray(values.astype(values.__array_namespace__().float32))
    # CuPy refuses to leave the GPU unless it is asked to.
    return np.asarray(values.get() if type(values).__module__ == "cupy" else values)


def _from_torch(tensor: Any) -> Array:
    tensor = tensor.detach().cpu()
    if tensor.is_nested:
        tensor = tensor.to_padded_tensor(0.0)
    tensor = tensor.dequantize() if tensor.is_quantized else tensor.to_dense()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4
    return (tensor.float() if is_narrow else tensor).numpy(force=True)
