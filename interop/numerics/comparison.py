"""The one comparison: recorded numbers against float64 values and their bounds."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Mismatch
from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded

SCALAR = Packing({"": ()})

_SAMPLE = 255
_SLIGHT = 100.0


@dataclass(frozen=True, eq=False)
class Comparison:
    """Some steps of one stage, as [steps, columns] in `packing`."""

    packing: Packing
    expected: Bounded
    actual: Array
    checked: Array | None = None
    """The columns that count, if not all."""

    @property
    def gap(self) -> Array:
        gap = self.actual - self.expected.value
        return gap if self.checked is None else np.where(self.checked, gap, 0.0)

    @cached_property
    def share(self) -> Array:
        """Each error as a share of its bound. A NaN equals nothing, so its share is infinite."""
        share = np.abs(self.actual - self.expected.value)
        share /= self.expected.error
        share[np.isnan(share)] = np.inf
        return share if self.checked is None else np.where(self.checked, share, 0.0)

    @cached_property
    def by_step(self) -> Array:
        return self.share.max(1)

    def failing(self, step: int, *, most: bool = False) -> list[str]:
        """With `most`, a slight excess beside a gross fault is left out: it may be rounding that
        was not looked into."""
        shares = self.packing.largest(self.share[step])
        least = max(1.0, min(_SLIGHT, shares.max() / _SLIGHT)) if most else 1.0
        return [
            name for name, share in zip(self.packing.names, shares, strict=True) if share > least
        ]

    def mismatch(self, step: int, name: str) -> Mismatch:
        columns, shape = self.packing.columns[name], self.packing.shapes[name]
        parts = self.share, self.expected.value, self.actual, self.expected.error
        return Mismatch.at_worst(*(values[step, columns].reshape(shape) for values in parts))


class Resolution(NamedTuple):
    """[steps, tensors], at each tensor's median element. A tensor of zeros has NaN."""

    share: Array
    """The bound as a share of the value."""
    bound: Array


def resolution(packing: Packing, values: Bounded, origin: Array | None = None) -> Resolution:
    """An update is measured from its `origin`, the weights before it. Zeros are left out."""
    found = Resolution(*np.empty((2, len(values.value), len(packing.names))))
    steps = np.arange(len(values.value))
    for index, columns in enumerate(packing.columns.values()):
        value, error = values.at(np.s_[:, columns])
        before = np.zeros((1, value.shape[1])) if origin is None else origin[:, columns]
        sample: Array | slice = slice(_SAMPLE)
        if value.shape[1] > _SAMPLE and len(live := np.flatnonzero((value != before).any(0))):
            sample = live[:: 1 + 2 * (len(live) // (2 * _SAMPLE))]
        size, error = np.abs(value[:, sample] - before[:, sample]), error[:, sample]
        shares = np.where(size > 0, error / size, np.nan)
        median = np.argsort(shares)[steps, np.maximum((size > 0).sum(1) - 1, 0) // 2]
        found.share[:, index], found.bound[:, index] = shares[steps, median], error[steps, median]
    return found
