"""Lends a large model's weights without a copy, and undoes what the model writes to them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from torch import Tensor

from interop.base.arrays import Array, Tensors
from interop.frontends.torch.tensors import (
    DispatchMode,
    Place,
    found_in,
    to_array,
    written_by,
)

LARGE_MODEL = 1 << 27
"""In bytes. To copy a smaller one costs less than to watch each operator."""


def worth_sharing(weights: Tensors) -> Tensors:
    """Those that a tensor can hold as they are, if the model is large."""
    if sum(values.nbytes for values in weights.values()) < LARGE_MODEL:
        return {}
    return {
        name: values
        for name, values in weights.items()
        if values.dtype == "float32" and values.flags.c_contiguous and values.flags.writeable
    }


@contextmanager
def writes_undone(tensors: Iterable[Tensor]) -> Iterator[None]:
    """Each is saved when an operator first writes to it, as an embedding with `max_norm` does."""
    watch = _Writes(tensors)
    try:
        with watch:
            yield
    finally:
        for values, before in reversed(watch.saved):
            values[...] = before


class _Writes(DispatchMode):
    def __init__(self, tensors: Iterable[Tensor]) -> None:
        super().__init__()
        self._unsaved = {Place.of(tensor).storage: to_array(tensor) for tensor in tensors}
        self.saved: list[tuple[Array, Array]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        for tensor in found_in(written_by(func, args, kwargs or {})):
            if tensor.is_nested or tensor.is_sparse:
                continue
            if (values := self._unsaved.pop(Place.of(tensor).storage, None)) is not None:
                self.saved.append((values, values.copy()))
        return func(*args, **(kwargs or {}))
