"""Sequences that a port pads to another length than the data, or not at all.

That is no fault if the model's result is the same, which only the model can tell.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array, named
from interop.base.verdict import Cause, Finding
from interop.data.draws import at_step
from interop.runs.steps import Steps

Side = Literal["end", "start"]
Results = Callable[[Steps], list[Array]]
"""What the reference computes from a batch, in float64."""

SIDES: tuple[Side, ...] = ("end", "start")

_GROUPS = ("inputs", "targets", "sample_weights")
_SAME = 1e-4
"""As a share of a result. Float64 is far finer, but some operations exist only in float32."""

_Key = tuple[str, str]
"""An array's group and name."""


class Repadded(NamedTuple):
    """A port's batch as it was fed, and as the data would have it."""

    fed: Steps
    as_data: Steps
    side: Side
    length: int
    data_length: int

    @property
    def excess(self) -> int:
        return self.length - self.data_length


class Padding:
    def __init__(self, data: Steps) -> None:
        self._data = data
        self._fills = cache(self._find_fills)

    def repadded(self, batch: Steps, side: Side) -> Repadded | None:
        """With padding added or cut off on this side, or None if that cannot be what differs."""
        if not (alike := self._by_lengths(batch)):
            return None
        arrays: dict[str, Any] = {group: dict(named(getattr(batch, group))) for group in _GROUPS}
        for (length, data_length), members in alike.items():
            own = [_aligned(arrays[group][name], axis, side) for (group, name), _, axis in members]
            if length < data_length:
                fills = self._fills(tuple((key, axis) for _, key, axis in members), side)
            else:
                fills = _fills_of([values[:, data_length:] for values in own], whole=True)
            if fills is None:
                return None
            for ((group, name), _, axis), values, fill in zip(members, own, fills, strict=True):
                arrays[group][name] = _restored(_resized(values, data_length, fill), axis, side)
            if not named(self._data.sample_weights):
                for name, weights in arrays["sample_weights"].items():
                    if weights.shape[1:2] == (length,):
                        resized = _resized(_aligned(weights, 1, side), data_length, np.zeros(()))
                        arrays["sample_weights"][name] = _restored(resized, 1, side)
        forms = {group: values.get("", values) for group, values in arrays.items()}
        lengths = max(alike, key=lambda pair: abs(pair[0] - pair[1]))
        return Repadded(batch, replace(batch, **forms), side, *lengths)

    def _by_lengths(self, batch: Steps) -> dict[tuple[int, int], list[tuple[_Key, _Key, int]]]:
        """Arrays that differ along one axis: the port's, the data's and the axis. Ids and their
        mask have the same two lengths, and are padded together."""
        found: dict[tuple[int, int], list[tuple[_Key, _Key, int]]] = {}
        for group in _GROUPS:
            own, theirs = named(getattr(batch, group)), named(getattr(self._data, group))
            for name, data_name in zip(sorted(own), sorted(theirs), strict=False):
                shape, wanted = own[name].shape, theirs[data_name].shape
                if len(shape) != len(wanted):
                    continue
                axes = [axis for axis in range(1, len(shape)) if shape[axis] != wanted[axis]]
                if len(axes) == 1:
                    member = (group, name), (group, data_name), axes[0]
                    found.setdefault((shape[axes[0]], wanted[axes[0]]), []).append(member)
        return found

    def _find_fills(self, members: tuple[tuple[_Key, int], ...], side: Side) -> list[Array] | None:
        arrays = [
            _aligned(named(getattr(self._data, group))[name], axis, side)
            for (group, name), axis in members
        ]
        return _fills_of(arrays, whole=False)


def padding_finding(step: int, batch: Repadded, results: Results) -> Finding | None:
    """Whether the model gives something else at the port's length than at the data's."""
    pairs = zip(results(batch.fed), results(batch.as_data), strict=True)
    if all(_agree(own, wanted, batch.side) for own, wanted in pairs):
        return None
    summary = (
        f"the port feeds sequences of length {batch.length}, the data has {batch.data_length}, and "
        "the model's result depends on that padding; pad as the data does, or mask the padding"
    )
    return at_step(step, Cause("token-padding-differs", summary))


def _fills_of(arrays: list[Array], *, whole: bool) -> list[Array] | None:
    """What each array is padded with, going by the row that ends in the longest run of one value.

    With `whole`, the arrays must hold nothing else. A lone last token is padding only if it or
    its mask is zero: otherwise it is more likely the one that ends every sentence.
    """
    count, length = arrays[0].shape[:2]
    same = [(values == values[:, -1:]).reshape(count, length, -1).all(2) for values in arrays]
    runs = np.logical_and.accumulate(np.all(same, axis=0)[:, ::-1], axis=1).sum(1)
    has_zero = np.any([~values[:, -1].reshape(count, -1).any(1) for values in arrays], axis=0)
    row = int((runs + has_zero * length).argmax())
    fills = [values[row, -1] for values in arrays]
    if whole and any((values != fill).any() for values, fill in zip(arrays, fills, strict=True)):
        return None
    return fills if has_zero[row] or runs[row] > 1 or (whole and count > 1) else None


def _aligned(values: Array, axis: int, side: Side) -> Array:
    """As [rows, positions, ...], with the padding last."""
    return np.moveaxis(values, axis, 1)[:, :: 1 if side == "end" else -1]


def _restored(values: Array, axis: int, side: Side) -> Array:
    return np.ascontiguousarray(np.moveaxis(values[:, :: 1 if side == "end" else -1], 1, axis))


def _resized(values: Array, length: int, fill: Array) -> Array:
    missing = max(length - values.shape[1], 0)
    added = np.broadcast_to(fill, (len(values), missing, *values.shape[2:]))
    return np.concatenate([values[:, :length], added], 1, dtype=values.dtype, casting="unsafe")


def _agree(own: Array, wanted: Array, side: Side) -> bool:
    """At the positions that both have."""
    if own.ndim != wanted.ndim:  # The model has squeezed away an axis of one position.
        own, wanted = own.ravel(), wanted.ravel()
    sizes = map(min, own.shape, wanted.shape)
    shared = tuple(slice(size) if side == "end" else slice(-size, None) for size in sizes)
    own, wanted = own[shared].astype(float), wanted[shared].astype(float)
    magnitudes = np.abs(wanted[np.isfinite(wanted) & (wanted != 0)])
    typical = np.median(magnitudes) if magnitudes.size else 0.0
    return np.allclose(own, wanted, rtol=_SAME, atol=_SAME * typical, equal_nan=True)
