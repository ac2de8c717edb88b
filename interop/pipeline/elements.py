"""What every judge asks of the elements of an array, or of a sequence."""

from collections.abc import Sequence
from itertools import takewhile
from typing import TypeVar

import numpy as np

from interop.base.arrays import Array
from interop.runs.answers import is_text

Item = TypeVar("Item")


def is_float(values: Array) -> bool:
    return values.dtype.kind == "f"


def is_whole(values: Array) -> bool:
    if not is_float(values):
        return not is_text(values)
    return bool((values == np.rint(values)).all() and np.isfinite(values).all())


def sizes_of(values: Array) -> Array:
    """One that is not finite has none."""
    return np.abs(np.where(np.isfinite(values), values, 0), dtype=float)


@np.errstate(all="ignore")
def shares_of(expected: Array, actual: Array, limits: Array) -> Array:
    """Each error as a share of its limit. A NaN equals a NaN, and is far from all else."""
    shares = np.asarray(np.abs(np.subtract(actual, expected, dtype=float)) / limits)
    shares[np.isnan(shares)] = np.inf
    shares[(actual == expected) | (np.isnan(actual) & np.isnan(expected))] = 0
    return shares


def common_start(rows: Sequence[Sequence[Item]]) -> tuple[Item, ...]:
    alike = takewhile(lambda column: len(set(column)) == 1, zip(*rows, strict=False))
    return tuple(column[0] for column in alike)
