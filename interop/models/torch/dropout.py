"""Dropout with the masks that a port's recorded layers show."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from interop.arrays import Array, Tensors
from interop.models.measuring.draws import read_gate
from interop.models.protocol import UNCHANGED, Change
from interop.models.torch.expansions import Expansions
from interop.models.torch.layers import Layers
from interop.models.torch.tensors import to_array


class Site(NamedTuple):
    rate: float
    gates: Array | None
    """1 where a value is kept, 0 where not, and NaN where that does not show. None if not read."""


class Dropouts(Expansions):
    """One that has no record keeps everything."""

    def __init__(
        self, layers: Layers, records: Tensors, off: bool, change: Change = UNCHANGED
    ) -> None:
        super().__init__(layers)
        self.sites: dict[str, Site] = {}
        self.records, self.change, self._off = records, change, off

    def dropout(
        self, call: Callable[[], Any], x: Tensor, rate: float, shared_axes: int, in_place: bool
    ) -> Any:
        if not self.layers.in_dropout:
            return self.layers.as_layer(
                "dropout", lambda: self.dropout(call, x, rate, shared_axes, in_place)
            )
        name, scale = self.layers.current, 1 / (1 - rate) if rate < 1 else 0.0
        if self.change.dropout_scale is not None and name in self.change.layers:
            scale = self.change.dropout_scale
        self.sites[name] = Site(rate, None)
        if self._off:
            return x if in_place else x.clone()
        record = self.records.get(name)
        if record is not None and record.shape == x.shape:
            shape = (*x.shape[: x.ndim - shared_axes], *[1] * shared_axes)
            kept = self.values(x) * scale
            gates = read_gate(record, np.zeros(kept.shape), kept, shape)
            self.sites[name] = Site(rate, gates)
            factor = self.gates(name, np.nan_to_num(gates), x.dtype)
            x = x.mul_(factor) if in_place else x * factor
        return x.mul_(scale) if in_place else x * scale

    def values(self, x: Tensor) -> Array:
        with torch._C.DisableTorchFunction():
            return to_array(x).astype(float)

    def gates(self, layer: str, values: Array, dtype: torch.dtype) -> Tensor:
        return torch.from_numpy(values).to(dtype)
