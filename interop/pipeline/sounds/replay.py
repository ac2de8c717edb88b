"""Runs a recipe on a sound, and gives each value with the interval that rounding allows it.

A bin's error is relative to its frame as a whole. Every later step is monotonic, so the ends of
the interval pass through them. A quiet bin beside a loud tone thus gets a wide one, and silence
stays at the floor.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import FLOAT32, Precision
from interop.pipeline.sounds import spectrum
from interop.pipeline.sounds.filters import mel_filters
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.samples import is_resampled, padded_length, rate_of, samples_of
from interop.pipeline.sounds.sound import FULL_SCALE, Sound

UNIT = FLOAT32.rounding
ROUNDINGS = 8
"""That a value meets on its way through a window and an FFT, or through a few plain steps."""
DEVIATIONS = 4
"""How far a sum of independent errors may stray."""

_FILTER_RIPPLE, _FILTER_LEAK, _FILTER_PASSES = 0.03, 0.003, 0.8
"""A good resampler keeps amplitudes to within the first, and leaks at most the second, below this
share of the highest frequency that both rates hold."""
_SUM_DEVIATION = UNIT / 3
"""What each term adds to the error of a sum that grows evenly, relative to the whole sum."""
_BLOCK = 512
"""Frames, to keep the memory small."""


class Arithmetic(NamedTuple):
    precision: Precision = FLOAT32
    is_rough: bool = False
    """The port rounds its Fourier angles or builds them by recurrence, sums one by one, and rounds
    every step to its precision. Otherwise it is accurate in float32, and rounds only its result."""
    has_other_decoder: bool = False
    """Decoders of a lossy format may differ by one level of 16 bits."""

    @property
    def step_rounding(self) -> float:
        return 2.0 ** -(self.precision.factor_bits + 1) if self.is_rough else UNIT


class Interval(NamedTuple):
    value: Array
    low: Array
    high: Array

    @classmethod
    def around(cls, value: Array, limits: Array) -> "Interval":
        return cls(value, value - limits, value + limits)


def replay(
    recipe: Recipe, sound: Sound, arithmetic: Arithmetic, numbers: Array | None = None
) -> Interval:
    """With `numbers`, only those frames of a spectrogram, which must include its loudest."""
    if recipe.is_waveform:
        return _finished(recipe, _waveform(recipe, sound, arithmetic), arithmetic)
    samples, length = samples_of(recipe, sound), padded_length(recipe, sound)
    if numbers is None:
        numbers = np.arange(spectrum.shape_of(recipe, sound)[0])
    is_filler = numbers >= recipe.frames_in(length)
    if length - len(samples) > 2 * recipe.fft:  # The frames of the padding are all alike.
        numbers = np.minimum(numbers, (len(samples) - recipe.start) // recipe.hop + 1)
    distinct, places = np.unique(numbers, return_inverse=True)
    sample_error = _sample_error(recipe, sound, samples, arithmetic)
    blocks = []
    for block in np.array_split(distinct, len(distinct) // _BLOCK + 1):
        frames = spectrum.cut_frames(recipe, samples, length, block)
        blocks.append(_levels(recipe, sound, frames, sample_error, arithmetic))
    levels = Interval(*map(np.concatenate, zip(*blocks, strict=True)))
    result = Interval(*(part[places] for part in _finished(recipe, levels, arithmetic)))
    for part in result:
        part[is_filler] = 0
    return result


def has_other_filter(recipe: Recipe, sound: Sound) -> bool:
    return recipe.resampler == "other" and is_resampled(recipe, sound)


def _sample_error(recipe: Recipe, sound: Sound, samples: Array, arithmetic: Arithmetic) -> float:
    """The part that does not shrink with the sample itself."""
    peak = float(np.abs(samples).max(initial=0))
    source_peak = float(np.abs(sound.samples).max(initial=0))
    amplification = recipe.gain
    if recipe.normalization != "none" and sound.samples.size:
        amplification = np.ptp(samples) / np.ptp(sound.samples) if np.ptp(sound.samples) else 1.0
    error = 0.0
    if is_resampled(recipe, sound):
        error += ROUNDINGS * UNIT * source_peak * amplification
    if has_other_filter(recipe, sound):
        error += _FILTER_LEAK * peak / DEVIATIONS
    if recipe.normalization.startswith("standard"):
        offset = abs(sound.samples.mean()) * amplification if sound.samples.size else 0.0
        error += _sum_error(len(samples), arithmetic) * (offset + samples.std())
    if arithmetic.has_other_decoder:
        error += amplification / FULL_SCALE
    return error


def _sum_error(count: int, arithmetic: Arithmetic) -> float:
    """Relative to the sum of the terms' sizes."""
    return ROUNDINGS * UNIT * (count**0.5 if arithmetic.is_rough else 1)


def shows_variance_divisor(recipe: Recipe, sound: Sound) -> bool:
    """Whether the other of N and N − 1 moves the variance as no one-by-one sum in float32 does.

    Such a sum has noise, and drifts one way if its terms repeat or are too small to count.
    """
    if not recipe.normalization.startswith("standard"):
        return False
    samples = samples_of(replace(recipe, normalization="none"), sound)
    if recipe.normalization == "standard with padding":
        samples = np.pad(samples, (0, padded_length(recipe, sound) - len(samples)))
    if len(samples) < 2:
        return False
    squares = np.square(samples - samples.mean())
    total = squares.sum()
    drift = float(squares.cumsum(dtype=np.float32)[-1]) - total
    drift_that_way = max(-drift if recipe.is_variance_unbiased else drift, 0)
    noise = _SUM_DEVIATION * len(samples) ** 0.5 * total
    return bool(total / len(samples) > 2 * drift_that_way + DEVIATIONS * noise)


def _waveform(recipe: Recipe, sound: Sound, arithmetic: Arithmetic) -> Interval:
    samples = samples_of(recipe, sound)
    sizes = np.abs(samples)
    if recipe.emphasis or sound.channels > 1:  # A sample may be the difference of larger ones.
        sizes = sizes + np.abs(samples).max(initial=0)
    error = _sample_error(recipe, sound, samples, arithmetic) + 2 * arithmetic.step_rounding * sizes
    if recipe.normalization.startswith("standard"):
        error += _sum_error(len(samples), arithmetic) * sizes
    if has_other_filter(recipe, sound) and samples.size:
        bins = np.fft.rfft(samples, 2 * len(samples))
        bins[: _passed_bins(recipe, sound, len(bins))] = 0
        error += _FILTER_RIPPLE * sizes.max() + 2 * np.abs(np.fft.irfft(bins)).max()
    padding = 0, padded_length(recipe, sound) - len(samples)
    samples, error = np.pad(samples, padding), np.pad(error, padding)
    return Interval.around(samples, error)


def _passed_bins(recipe: Recipe, sound: Sound, bins: int) -> int:
    return int(_FILTER_PASSES * bins * min(1, sound.rate / rate_of(recipe, sound)))


def _levels(
    recipe: Recipe, sound: Sound, frames: Array, sample_error: float, arithmetic: Arithmetic
) -> Interval:
    magnitudes = spectrum.magnitudes_of(recipe, frames)
    norms = np.linalg.norm(frames, axis=1, keepdims=True)
    frame_error = ROUNDINGS * UNIT * np.abs(frames).sum(axis=1, keepdims=True)
    frame_error += DEVIATIONS * sample_error * recipe.frame**0.5
    factor = spectrum.fft_factor(recipe)
    error = factor * frame_error + DEVIATIONS * arithmetic.step_rounding * magnitudes
    if arithmetic.is_rough:
        # An angle runs up to π times the FFT's size. Its errors are partly noise, and partly a
        # sawtooth from each of two roundings, which copies the loudest bin to other bins.
        angle = UNIT * recipe.fft
        error += (ROUNDINGS * angle + DEVIATIONS * arithmetic.step_rounding) * factor * norms
        error += 2 * angle * magnitudes.max(axis=1, keepdims=True)
    if has_other_filter(recipe, sound):
        error += _FILTER_RIPPLE * (magnitudes + factor * norms)
        source_level = recipe.gain * np.abs(sound.samples).max(initial=0) * recipe.frame
        error[:, _passed_bins(recipe, sound, error.shape[1]) :] += factor * source_level
    value, low, high = (
        spectrum.raised(recipe, part)
        for part in (magnitudes, np.maximum(magnitudes - error, 0), magnitudes + error)
    )
    if recipe.bands is not None:
        filters = mel_filters(recipe, rate_of(recipe, sound))
        slack = DEVIATIONS * UNIT * (high @ filters.slack)
        value, low, high = (part @ filters.weights for part in (value, low, high))
        low, high = np.maximum(low - slack, 0), high + slack
    return Interval(*(spectrum.logarithms_of(recipe, part) for part in (value, low, high)))


def _finished(recipe: Recipe, levels: Interval, arithmetic: Arithmetic) -> Interval:
    peak, low_peak, high_peak = (part.max(initial=-np.inf) for part in levels)
    value = spectrum.finished(recipe, levels.value, peak, peak)
    low = spectrum.finished(recipe, levels.low, low_peak, high_peak)
    high = spectrum.finished(recipe, levels.high, high_peak, low_peak)
    sizes = np.abs(value - recipe.shift) + abs(recipe.shift)
    if recipe.logarithm != "none":
        sizes += abs(recipe.scale) * spectrum.LOG_UNITS[recipe.logarithm]
    if recipe.clamp is not None or recipe.is_below_peak:
        sizes += abs(recipe.scale * peak)
    error = DEVIATIONS * arithmetic.step_rounding * sizes + arithmetic.precision.underflow
    error = np.nan_to_num(error + arithmetic.precision.rounding * np.abs(value), posinf=0)
    return Interval(value, np.minimum(low, high) - error, np.maximum(low, high) + error)
