"""Fits a candidate's constants, and rounds them to what a person would have typed."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np
from scipy.optimize import least_squares

from interop.arrays import Array
from interop.references.rounding import Bounded
from interop.verdict.causes.candidate import Unknown

Residual = Callable[[Sequence[float]], Bounded]
"""For these constants: how far the run is from the theory, and how far it may be."""

_HUGE = 1e30
_MOST_DIGITS = 8


def fit(unknowns: Sequence[Unknown], residual: Residual) -> Iterator[tuple[float, ...]]:
    """The best constants, with ever more digits."""

    def badness(values: Sequence[float]) -> float:
        return float(np.log1p(np.abs(_ratio(*residual(values)))).mean())

    best = min(product(*(unknown.guesses for unknown in unknowns)), key=badness)
    # The bound depends on the constants. It is held still during a fit, so that the fit cannot
    # gain by widening it, and a fit that comes near is repeated with the bound found there.
    for _ in range(2):
        best, gain = _descend(unknowns, residual, best)
        if gain < 30:
            break
    yield from dict.fromkeys(
        tuple(unknown.rounded(value, digits) for unknown, value in zip(unknowns, best, strict=True))
        for digits in range(1, _MOST_DIGITS + 1)
        if digits == 1 or np.abs(_ratio(*residual(best))).max() < 100
    )


def _descend(
    unknowns: Sequence[Unknown], residual: Residual, start: Sequence[float]
) -> tuple[tuple[float, ...], float]:
    """The nearest minimum, and by what factor it shrank the squared error."""
    gap, bound = residual(start)
    size = max(float(np.linalg.norm(_ratio(gap, bound))), 1.0)
    origin = np.array([unknown.encode(it) for unknown, it in zip(unknowns, start, strict=True)])

    def decoded(offsets: Array) -> tuple[float, ...]:
        codes = origin + offsets
        return tuple(unknown.decode(code) for unknown, code in zip(unknowns, codes, strict=True))

    result = least_squares(
        lambda offsets: _ratio(residual(decoded(offsets)).value, bound) / size,
        np.zeros(len(unknowns)),
        ftol=1e-3,
        gtol=None,
        max_nfev=25,
    )
    return decoded(result.x), 0.5 / max(result.cost, 1e-300)


def _ratio(gap: Array, bound: Array) -> Array:
    return np.clip(np.nan_to_num((gap / bound).ravel(), nan=_HUGE), -_HUGE, _HUGE)
