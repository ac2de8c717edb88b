"""Fits a candidate's constants, and rounds them to what a person would have typed.

Most candidates are wrong, and a right one fits almost exactly. So this is a few Gauss-Newton
steps that give up as soon as progress slows, not a general optimizer.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from interop.base.arrays import Array
from interop.numerics.rounding import Bounded

Residual = Callable[[Sequence[float]], Bounded]
"""For these constants: how far the run is from the candidate, and how far it may be."""

_HUGE = 1e30
_HOPELESS = 100.0
"""A fit that ends this many bounds away is not worth rounding."""
_MOST_DIGITS = 8
_MOST_STEPS = 20
_LONGEST_STEP = 2.0
_PROGRESS = 0.9
"""A step that leaves more of the gap than this ends the fit."""


@dataclass(frozen=True)
class Unknown:
    """A positive constant to fit. The search starts from the best of `guesses`."""

    guesses: Sequence[float]
    below_one: bool = False
    limits: tuple[float, float] = (0.0, np.inf)

    def encode(self, value: float) -> float:
        """To a scale on which every real number is allowed."""
        return float(np.log(value / (1 - value) if self.below_one else value))

    def decode(self, code: float) -> float:
        value = float(np.clip(np.exp(np.clip(code, -60, 30)), *self.limits))
        return value / (1 + value) if self.below_one else value

    def rounded(self, value: float, digits: int) -> float:
        """0.9991 has one digit that matters and then another, as 0.0009 does."""
        if self.below_one and value > 0.9:
            return round(1 - float(f"{1 - value:.{digits}g}"), 15)
        return float(f"{value:.{digits}g}")


def fit(
    unknowns: Sequence[Unknown], residual: Residual, nudge: float = 1e-6
) -> Iterator[tuple[float, ...]]:
    """The best constants, with ever more digits. Slopes are taken over a relative `nudge`."""

    def decoded(codes: Array) -> list[float]:
        return [unknown.decode(code) for unknown, code in zip(unknowns, codes, strict=True)]

    guesses = list(product(*(unknown.guesses for unknown in unknowns)))
    gaps, bounds = zip(*map(residual, guesses), strict=True)
    # All are held to the same bound, or the guess with the widest would win.
    widest = np.fmax.reduce(bounds)
    guess = guesses[int(np.argmin([np.linalg.norm(_ratio(gap, widest)) for gap in gaps]))]
    codes = np.array(
        [unknown.encode(constant) for unknown, constant in zip(unknowns, guess, strict=True)]
    )
    codes, share = _descend(lambda trial: residual(decoded(trial)), codes, nudge)
    if share < _HOPELESS:
        pairs = list(zip(unknowns, decoded(codes), strict=True))
        yield from dict.fromkeys(
            tuple(unknown.rounded(value, digits) for unknown, value in pairs)
            for digits in range(1, _MOST_DIGITS + 1)
        )


def _descend(
    residual: Callable[[Array], Bounded], codes: Array, nudge: float
) -> tuple[Array, float]:
    """The nearest minimum, and the largest share of the bound there."""
    here = residual(codes)
    for _ in range(_MOST_STEPS):
        # The bound depends on the constants. A step holds it still, so as not to gain by widening.
        shares = _ratio(*here)
        nudged = (residual(codes + offset).value for offset in nudge * np.eye(len(codes)))
        slopes = np.transpose([(_ratio(gap, here.error) - shares) / nudge for gap in nudged])
        step = np.linalg.lstsq(slopes, -shares, rcond=None)[0]
        step /= max(1.0, np.abs(step).max() / _LONGEST_STEP)
        start, bound, left = codes, here.error, 1.0
        for reach in (1.0, 0.3):  # A whole step may land as far off on the other side.
            there = residual(start + reach * step)
            share = np.linalg.norm(_ratio(there.value, bound)) / np.linalg.norm(shares)
            if share < left:
                codes, here, left = start + reach * step, there, float(share)
            if left < _PROGRESS:
                break
        else:
            break
    return codes, float(np.abs(_ratio(*here)).max())


def _ratio(gap: Array, bound: Array) -> Array:
    return np.fmax(np.fmin((gap / bound).ravel(), _HUGE), -_HUGE)
