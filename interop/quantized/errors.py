"""Errors as root mean squares, as a share of the signal's."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from interop.base.arrays import Array
from interop.numerics.coverage import MASKED

Padded = Mapping[tuple[int, ...], Array]
"""As `padded_positions` gives them."""

_NONE: Padded = {}
_GAP = 16
"""Channels that are this much smaller than all the others are another kind of number."""
_LEAST_SHARE, _LEAST_COUNT, _LEAST_SIZE = 0.1, 16, 1e-7
"""Fewer or smaller ones than this are dead channels, or small by chance."""


def relative_error(actual: Array, expected: Array) -> float:
    """Masked scores are left out."""
    return _share(*_squares(actual, expected, is_live(expected)))


def is_live(values: Array) -> Array:
    live = np.isfinite(values) & (values > MASKED)
    return live if live.any() else np.isfinite(values)


class OutputError:
    """Of the worst output, over several batches.

    Small channels beside large ones, such as scores beside boxes, count as an output of their own.
    Of integers, it is the share that differs.
    """

    def __init__(self) -> None:
        self._sums = defaultdict[tuple[str, bool], Array](lambda: np.zeros(2))
        self._integers = set[str]()
        """The outputs that are integers."""

    def add(
        self, actual: Mapping[str, Array], expected: Mapping[str, Array], padded: Padded = _NONE
    ) -> None:
        """Both are by output, and in one layout. No program reads the `padded` positions."""
        for name, own in expected.items():
            is_read = np.ones(own.shape, bool)
            if own.shape[:2] in padded and own.ndim > 2:
                is_read[padded[own.shape[:2]]] = False
            if actual[name].shape != own.shape:  # It keeps what passes a threshold.
                self._sums[name, False] += own.size + 1
            elif own.dtype.kind != "f":
                self._sums[name, False] += np.count_nonzero(actual[name] != own), own.size
                self._integers.add(name)
            else:
                for is_small, part in _parts(own, is_live(own) & is_read):
                    self._sums[name, is_small] += _squares(actual[name], own, part)

    @property
    def worst(self) -> float:
        shares = (
            _share(*sums) ** (2 if name in self._integers else 1)
            for (name, _), sums in self._sums.items()
        )
        return max(shares, default=0.0)


def output_error(
    actual: Mapping[str, Array], expected: Mapping[str, Array], padded: Padded = _NONE
) -> float:
    """Of one batch."""
    error = OutputError()
    error.add(actual, expected, padded)
    return error.worst


def channel_sizes(values: Array, axis: int) -> Array:
    """The root mean square of each channel. It broadcasts against the values."""
    others = tuple(other for other in range(values.ndim) if other != axis % values.ndim)
    return np.sqrt(np.square(values, dtype=np.float64).mean(others, keepdims=True))


def _parts(values: Array, live: Array) -> Iterator[tuple[bool, Array]]:
    yield False, live
    # Beside a likely class, the probabilities of the others are small and of the same kind.
    if not values.size or (values.min() >= 0 and values.max() <= 1):
        return
    for axis in range(1, values.ndim):
        sizes = channel_sizes(np.where(live, values, 0), axis)
        ranked = np.sort(sizes[sizes > _LEAST_SIZE * sizes.max()])
        for below in np.flatnonzero(ranked[1:] > _GAP * ranked[:-1])[-1:]:
            small = live & (sizes <= ranked[below])
            if below + 1 >= _LEAST_SHARE * len(ranked) and small.sum() >= _LEAST_COUNT:
                yield True, small
                return


def _squares(actual: Array, expected: Array, part: Array) -> tuple[float, float]:
    if not part.all():
        actual, expected = actual[part], expected[part]
    gaps = np.subtract(actual, expected, dtype=np.float64).ravel()
    signal = expected.astype(np.float64).ravel()
    return float(np.nan_to_num(gaps @ gaps, nan=np.inf)), float(signal @ signal)


def _share(error: float, signal: float) -> float:
    if not error:
        return 0.0
    return float(np.sqrt(error / signal)) if signal else np.inf
