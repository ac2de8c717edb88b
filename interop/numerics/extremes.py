"""Extreme reruns, whose roundings are as large as the bound allows.

They cross each edge that is within reach of rounding: a ReLU's zero, a tie, a half. A port may land
as far off as one of them does.
"""

from collections.abc import Iterator

import numpy as np

from interop.base.arrays import Array

_MOST = 128
_PATIENCE, _PATIENCE_WHEN_COSTLY = 32, 12
"""One crosses such an edge with a chance of a third or more, so that many in a row hardly miss."""
_PATIENCE_FOR_THE_LAST = 48
"""Once most elements are explained, those that are left may have to cross two edges at once."""
_COSTLY = 1e6
"""Numbers computed in one rerun."""


def count_outside(errors: Array, bound: Array) -> int:
    return errors.size - int(np.count_nonzero(errors <= bound))


class Extremes:
    """The seeds of reruns, for as long as they explain more of the elements that are `outside`."""

    def __init__(self, outside: int, numbers: int) -> None:
        self.outside = outside
        self._patience = _PATIENCE_WHEN_COSTLY if numbers > _COSTLY else _PATIENCE

    def __iter__(self) -> Iterator[int]:
        at_first, fewest, idle = self.outside, self.outside, 0
        for seed in range(_MOST):
            patience = _PATIENCE_FOR_THE_LAST if self.outside < at_first / 10 else self._patience
            if not self.outside or idle >= patience:
                return
            yield seed
            idle += 1
            if self.outside < 0.9 * fewest:
                fewest, idle = self.outside, 0
