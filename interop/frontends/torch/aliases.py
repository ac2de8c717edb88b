"""Knows the name of the value that each tensor has now, while views share storage and write to it.

An operation in place gives its operand a new name. A view that is read after its storage was
written to through another needs a new one too, from a call that copies the overlap in.
"""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from interop.frontends.torch.calls import Taped
from interop.frontends.torch.tensors import Place, storage_size, to_array


class _Known(NamedTuple):
    name: Taped
    writes: int
    """How many of the writes to its storage it has."""


class Aliases:
    def __init__(self) -> None:
        self._known: Any = WeakIdKeyDictionary()
        self._at: dict[Place, _Known] = {}
        self._writes: dict[Any, list[tuple[Taped, Place]]] = defaultdict(list)

    def rename(self, tensor: Tensor, name: str, *, was_written: bool = False) -> Taped:
        place, taped = Place.of(tensor), Taped(name, tensor.shape, tensor.dtype)
        writes = self._writes[place.storage]
        if was_written:
            writes.append((taped, place))
        self._known[tensor] = self._at[place] = _Known(taped, len(writes))
        return taped

    def history(self, tensor: Tensor) -> list[tuple[Taped, Place]]:
        """Its last name, and each write to its storage since. Nothing, if it has had no name."""
        place = Place.of(tensor)
        # What bypasses the tape, such as nn.Parameter(x), is known by where it lies.
        if known := self._known.get(tensor) or self._at.get(place):
            return [(known.name, place), *self._writes[place.storage][known.writes :]]
        return []


def after_writes(places: tuple[Place, ...], *values: Tensor) -> Tensor:
    """The first of some views of one storage, after each in turn was written."""
    arrays = [to_array(tensor) for tensor in values]
    storage = np.empty(max(storage_size(*place[1:]) for place in places), arrays[0].dtype)
    views = [
        np.lib.stride_tricks.as_strided(
            storage[place.offset :],
            place.shape,
            [storage.itemsize * step for step in place.strides],
        )
        for place in places
    ]
    for view, array in zip(views, arrays, strict=True):
        view[...] = array
    return torch.from_numpy(views[0].copy())
