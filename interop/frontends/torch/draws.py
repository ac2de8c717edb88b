"""Dropout, stochastic depth and normal noise, with the draws that a port's record shows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from interop.base.arrays import Array, Tensors
from interop.frontends.torch.expansions import Expansions
from interop.frontends.torch.layers import Layers
from interop.frontends.torch.tensors import bound, plain_name, to_array
from interop.models.measuring.draws import read_gate, surely_read
from interop.models.protocol import UNCHANGED, Change

_BLANKS: dict[str, Callable[..., Tensor]] = {"randn": torch.zeros, "randn_like": torch.zeros_like}


class Site(NamedTuple):
    rate: float | None
    """The share that it drops. None for normal noise."""
    draws: Array | None = None
    """None if not read. A gate is 1 where a value is kept, and NaN where that does not show."""
    sure: Array | None = None
    """The same, with NaN also where a gate may have been misread."""


class RecordedDraws(Expansions):
    """Where there is no record, dropout keeps everything and noise is zero."""

    def __init__(
        self, layers: Layers, records: Tensors, off: bool, change: Change = UNCHANGED
    ) -> None:
        """`off` turns off whatever drops values."""
        super().__init__(layers)
        self.sites: dict[str, Site] = {}
        self.records, self.change, self._off = records, change, off

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = plain_name(func), kwargs or {}
        if name in _BLANKS:
            options = {key: option for key, option in kwargs.items() if key != "generator"}
            return self.layers.as_layer(name, partial(self._noise, _BLANKS[name](*args, **options)))
        if name == "bernoulli" and func.__name__.endswith("_") and self.layers.in_dropout:
            mask, keep = bound("self p", args, kwargs, p=0.5)
            if isinstance(keep, float) and (x := self.layers.given) is not None:
                return self._dropped_paths(x, mask, keep)
        return super().__torch_function__(func, types, args, kwargs)

    def dropout(
        self, call: Callable[[], Any], x: Tensor, rate: float, shared_axes: int, in_place: bool
    ) -> Any:
        if not self.layers.in_dropout:
            return self.layers.as_layer(
                "dropout", lambda: self.dropout(call, x, rate, shared_axes, in_place)
            )
        gates = self._gates(x, rate, (*x.shape[: x.ndim - shared_axes], *[1] * shared_axes))
        if self._off:
            return x if in_place else x.clone()
        if gates is not None:
            x = x.mul_(gates) if in_place else x * gates
        return x.mul_(self._scale(rate)) if in_place else x * self._scale(rate)

    def values(self, x: Tensor) -> Array:
        with torch._C.DisableTorchFunction():
            return to_array(x).astype(float)

    def drawn(self, layer: str, values: Array, dtype: torch.dtype) -> Tensor:
        return torch.from_numpy(values).to(dtype)

    def _noise(self, zeros: Tensor) -> Tensor:
        name = self.layers.current
        record = self.records.get(name)
        if record is None or record.shape != zeros.shape:
            self.sites[name] = Site(None)
            return zeros.clone()
        values = record.astype(float)
        self.sites[name] = Site(None, values, values)
        return zeros + self.drawn(name, values, zeros.dtype)

    def _dropped_paths(self, x: Tensor, mask: Tensor, keep: float) -> Tensor:
        """The module goes on to divide its mask by `keep`, and to multiply `x` by it."""
        gates = self._gates(x, 1 - keep, tuple(mask.shape))
        if self._off:
            return mask.fill_(keep)
        mask = mask.fill_(1) if gates is None else mask.copy_(gates)
        return mask.mul_(self._scale(1 - keep) * keep)

    def _gates(self, x: Tensor, rate: float, shape: tuple[int, ...]) -> Tensor | None:
        name = self.layers.current
        self.sites[name], record = Site(rate), self.records.get(name)
        if self._off or record is None or record.shape != x.shape:
            return None
        kept = self.values(x) * self._scale(rate)
        dropped = np.zeros(kept.shape)
        gates = read_gate(record, dropped, kept, shape)
        self.sites[name] = Site(rate, gates, surely_read(gates, dropped, kept))
        return self.drawn(name, np.nan_to_num(gates), x.dtype)

    def _scale(self, rate: float) -> float:
        if self.change.dropout_scale is not None and self.layers.current in self.change.layers:
            return self.change.dropout_scale
        return 1 / (1 - rate) if rate < 1 else 0.0
