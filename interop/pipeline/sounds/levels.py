"""Proposes the fields that only raise or lower values: gain, logarithm, floor, scale and shift."""

from collections.abc import Iterator
from dataclasses import replace
from typing import get_args

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds.comparison import OFF_BY_ONE, Example
from interop.pipeline.sounds.moves import varied
from interop.pipeline.sounds.recipe import FftScale, Normalization, Recipe
from interop.pipeline.sounds.replay import Arithmetic, replay
from interop.pipeline.sounds.samples import samples_of
from interop.pipeline.sounds.sound import FULL_SCALE
from interop.pipeline.sounds.spectrum import LOG_UNITS, energies_of

_GAINS = (1.0, OFF_BY_ONE, float(FULL_SCALE), 1 / FULL_SCALE, 0.5, 2.0)
_FLOORS = (
    *(float(f"1e-{digits}") for digits in (10, 5, 6, 9, 8, 7, 12, 4, 3, 2, 0, 20)),
    *(2.0**-23, 2.0**-24, 2.0**-52, 0.0),
)
_CLAMPS = (None, 8.0, 80.0)
_VARIANCE_EPSILONS = (1e-7, 1e-5, 1e-6, 1e-8, 1e-9, 1e-12, 0.0)
_FITTED = 2.5
"""What a fitted number costs, where a usual value in another field costs 1. It fits too easily."""
_MOST_POINTS = 400

Proposal = tuple[float, Recipe]
"""With what its fitted numbers cost."""


def proposals(recipe: Recipe, example: Example, base: Recipe) -> list[Recipe]:
    """Those that come close to the example, with the ones most like `base` first."""
    propose = _of_waveform if recipe.is_waveform else _of_spectrogram
    costs: dict[Recipe, float] = {}
    for cost, proposed in ((0.0, recipe), *propose(recipe, example)):
        changes = {*proposed.changes_from(base)}
        # These two change together, as one step.
        costs.setdefault(proposed, cost + len(changes) - 0.9 * ({"scale", "shift"} <= changes))
    return sorted(costs, key=costs.__getitem__)


def _mixes(recipe: Recipe) -> Iterator[Recipe]:
    yield recipe
    if recipe.mix in ("mean", "sum"):
        yield replace(recipe, mix="sum" if recipe.mix == "mean" else "mean")


def _of_waveform(recipe: Recipe, example: Example) -> Iterator[Proposal]:
    plain = replace(recipe, scale=1.0, shift=0.0)
    for mixed in _mixes(plain):
        for moved in varied(mixed, gain=_GAINS, normalization=get_args(Normalization)):
            is_standard = moved.normalization.startswith("standard")
            epsilons = _VARIANCE_EPSILONS if is_standard else [recipe.variance_epsilon]
            # A large gain looks like a small epsilon, and is the commoner fault.
            for one in varied(moved, variance_epsilon=epsilons):
                yield 0.1 * (one.variance_epsilon != recipe.variance_epsilon), one
    yield from _other_divisors(plain, example)
    unscaled = replace(plain, gain=1.0) if recipe.normalization == "none" else plain
    samples = samples_of(unscaled, example.sound)
    slope, offset, _ = _line(samples, example.values[: len(samples)])
    for digits in (3, 8):
        if recipe.normalization == "none" and slope > 0:
            yield _FITTED, replace(unscaled, gain=_rounded(slope, digits))
        scale, shift = _rounded(slope, digits), round(offset, digits)
        yield 2 * _FITTED, replace(unscaled, scale=scale, shift=shift)


def _other_divisors(recipe: Recipe, example: Example) -> Iterator[Proposal]:
    """Of the variance. Many recipes fit the bound, so one that the errors lead to is cheap."""
    if not recipe.normalization.startswith("standard"):
        recipe = replace(recipe, normalization="standard")
    for one in varied(recipe, variance_epsilon=_VARIANCE_EPSILONS):
        other = replace(one, is_variance_unbiased=not one.is_variance_unbiased)
        values = replay(other, example.sound, Arithmetic()).value
        if example.compared(one, Arithmetic()).leads_to(values):
            yield 0.1 * (one != recipe) - 0.5, other


def _of_spectrogram(recipe: Recipe, example: Example) -> Iterator[Proposal]:
    values = example.values[example.excerpt].ravel()
    is_finite = np.isfinite(values)
    points = np.flatnonzero(is_finite & (values > example.values.min()))
    if len(points) < 3:
        yield from ((0.0, one) for one in varied(recipe, floor=_FLOORS))
        return
    points = np.append(points[:: len(points) // _MOST_POINTS + 1], points[values[points].argmax()])
    values = values[points]
    curves = [
        (curved, levels, _line(levels, values)[2])
        for scaled, energies in _energies(recipe, example, points)
        for curved, levels in _curves(scaled, energies)
    ]
    rounding = example.precision.rounding * np.abs(values).max()
    tolerance = 3 * min(error for *_, error in curves) + 1e-4 * values.std() + rounding
    depth = values.max() - example.values.min()
    for curved, levels, error in curves:
        if error <= tolerance:
            for cost, scaled in _scalings(curved, levels, values, tolerance):
                yield from _clamped(scaled, cost, depth)


def _energies(recipe: Recipe, example: Example, points: Array) -> Iterator[tuple[Recipe, Array]]:
    """With each factor that the spectrum may have, at these points of the excerpt."""
    powers = [recipe.power] if recipe.bands else (1, 2)
    epsilons = sorted({recipe.power_epsilon, 0.0, 1e-9}) if recipe.power == 1 else [0.0]
    gains = dict.fromkeys((recipe.gain, *_GAINS))
    scaled = [
        *varied(recipe, power=powers, gain=gains, power_epsilon=epsilons, fft_scale=["none"]),
        *varied(recipe, power=powers, fft_scale=get_args(FftScale), power_epsilon=epsilons),
        *varied(recipe, gain=[OFF_BY_ONE], fft_scale=get_args(FftScale), power_epsilon=epsilons),
        *varied(recipe, normalization=("none", "standard", "peak")),
        *_mixes(recipe),
    ]
    if recipe.normalization.startswith("standard"):
        scaled += varied(recipe, is_variance_unbiased=(False, True))
    for one in dict.fromkeys(scaled):
        yield one, energies_of(one, example.sound, example.excerpt).ravel()[points]


def _curves(recipe: Recipe, energies: Array) -> Iterator[tuple[Recipe, Array]]:
    """With no logarithm, and with the natural one above each floor."""
    yield replace(recipe, logarithm="none", clamp=None, is_below_peak=False), energies
    logarithm = "ln" if recipe.logarithm == "none" else recipe.logarithm
    for floor in dict.fromkeys((recipe.floor, *_FLOORS)):
        floored = replace(recipe, logarithm=logarithm, floor=floor, adds_floor=False)
        if floor < energies.min():  # The points at the floor were left out.
            yield floored, np.log(energies)
        if floor:
            yield replace(floored, adds_floor=True), np.log(energies + floor)


def _scalings(recipe: Recipe, levels: Array, values: Array, tolerance: float) -> Iterator[Proposal]:
    """Those that take the levels to the values."""
    slope, offset, _ = _line(levels, values)
    mean, spread, peak = float(levels.mean()), float(levels.std()), float(levels.max())
    is_linear = recipe.logarithm == "none"
    for logarithm, unit in {recipe.logarithm: 1.0}.items() if is_linear else LOG_UNITS.items():
        options = [
            (0.0, scale, shift, is_below_peak)
            for scale, shift in ((recipe.scale, recipe.shift), (1.0, 0.0))
            for is_below_peak in ([False] if is_linear else [False, True])
        ]
        if recipe.gain == 1 and recipe.fft_scale == "none":
            origin = offset + slope * peak * recipe.is_below_peak
            for digits in (3, 5, 8):
                scale, shift = _rounded(slope / unit, digits), round(origin, digits)
                # Decibels and log10 differ by a round factor. The usual scales are just below 1.
                oddness = digits / 10 + min(abs(scale - 0.5), 1) / 100
                options.append((_FITTED + oddness, scale, shift, recipe.is_below_peak))
        for cost, scale, shift, is_below_peak in options:
            middle = scale * unit * (mean - peak * is_below_peak) + shift
            miss = abs(middle - (slope * mean + offset)) + abs(scale * unit - slope) * spread
            if miss <= tolerance:
                scaled = replace(recipe, logarithm=logarithm, scale=scale, shift=shift)
                yield cost, replace(scaled, is_below_peak=is_below_peak)


def _clamped(recipe: Recipe, cost: float, depth: float) -> Iterator[Proposal]:
    yield cost, recipe
    if recipe.logarithm != "none" and recipe.scale:
        yield from ((cost + 0.1, clamped) for clamped in varied(recipe, clamp=_CLAMPS))
        if np.isfinite(depth):
            yield cost + 0.5, replace(recipe, clamp=_rounded(depth / abs(recipe.scale), 3))


def _line(inputs: Array, values: Array) -> tuple[float, float, float]:
    """The slope, the offset and the root mean square error of the best one."""
    mean_input, mean_value = inputs.sum() / len(inputs), values.sum() / len(values)
    across, up = inputs - mean_input, values - mean_value
    slope = (across @ up) / (across @ across)
    if not np.isfinite(slope):
        return 1.0, 0.0, np.inf
    errors = up - slope * across
    error = np.sqrt(errors @ errors / len(errors))
    return float(slope), float(mean_value - slope * mean_input), float(error)


def _rounded(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
