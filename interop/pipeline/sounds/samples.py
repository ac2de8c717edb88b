"""The first half of a recipe: from a file's samples to one channel at the model's rate."""

from math import gcd

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds.recipe import Mix, Recipe, Resampler
from interop.pipeline.sounds.sound import Sound

_KEPT = 3
_LOBES, _KAISER_BETA = 10, 5.0
"""Of the polyphase filter, as in SciPy's resample_poly."""


def rate_of(recipe: Recipe, sound: Sound) -> int:
    return recipe.rate or sound.rate


def is_resampled(recipe: Recipe, sound: Sound) -> bool:
    return recipe.resampler != "none" and rate_of(recipe, sound) != sound.rate


def own_length(recipe: Recipe, sound: Sound) -> int:
    """Before it is padded or cut."""
    length = sound.samples.size if recipe.mix == "interleaved" else len(sound.samples)
    if not is_resampled(recipe, sound):
        return length
    whole, rest = divmod(length * rate_of(recipe, sound), sound.rate)
    return whole + (1 if rest and recipe.rounds_length_up else 0)


def padded_length(recipe: Recipe, sound: Sound) -> int:
    return recipe.length or max(own_length(recipe, sound), sound.batch_length)


def samples_of(recipe: Recipe, sound: Sound) -> Array:
    """Zeros that pad them to `padded_length` may be left out."""
    length = padded_length(recipe, sound)
    samples = _converted(recipe, sound)[: min(own_length(recipe, sound), length)]
    if recipe.gain != 1:
        samples = recipe.gain * samples
    if recipe.emphasis:
        samples = np.append(samples[:1], samples[1:] - recipe.emphasis * samples[:-1])
    if recipe.normalization == "none" or not samples.size:
        return samples
    if recipe.normalization == "peak":
        return samples / (np.abs(samples).max() or 1)
    if recipe.normalization == "standard with padding":
        samples = np.pad(samples, (0, length - len(samples)))
    variance = samples.var(ddof=int(recipe.is_variance_unbiased and len(samples) > 1))
    return (samples - samples.mean()) / np.sqrt(variance + recipe.variance_epsilon)


def _converted(recipe: Recipe, sound: Sound) -> Array:
    resampler = recipe.resampler if is_resampled(recipe, sound) else "none"
    delay = 0 if resampler == "none" else recipe.delay
    key = recipe.mix, resampler, delay, rate_of(recipe, sound)
    if key not in sound.prepared:
        if len(sound.prepared) == _KEPT:
            sound.prepared.clear()
        mono = mixed(sound.samples, recipe.mix)
        mono = np.pad(mono, (delay, 0))[: len(mono)]
        sound.prepared[key] = _resampled(mono, sound.rate, rate_of(recipe, sound), resampler)
    return sound.prepared[key]


def mixed(samples: Array, mix: Mix) -> Array:
    if mix == "interleaved":
        return samples.ravel()
    if mix in ("first", "last"):
        return samples[:, 0 if mix == "first" else -1]
    return samples.mean(axis=1) if mix == "mean" else samples.sum(axis=1)


def _resampled(samples: Array, old_rate: int, new_rate: int, resampler: Resampler) -> Array:
    if resampler == "none" or not samples.size:
        return samples
    common = gcd(old_rate, new_rate)
    up, down = new_rate // common, old_rate // common
    count = -(-len(samples) * up // down)
    if resampler == "nearest":
        return samples[np.arange(count) * down // up]
    if resampler == "linear":
        return np.interp(np.arange(count) * down / up, np.arange(len(samples)), samples)
    if resampler == "fourier":
        return _through_spectrum(samples, count)
    return _polyphase(samples, up, down, count)


def _through_spectrum(samples: Array, count: int) -> Array:
    shorter = min(len(samples), count)
    spectrum = np.fft.rfft(samples)[: shorter // 2 + 1]
    if shorter % 2 == 0 and count != len(samples):  # The last bin is its own mirror image.
        spectrum[-1] *= 2 if count < len(samples) else 0.5
    return np.fft.irfft(spectrum, count) * count / len(samples)


def _polyphase(samples: Array, up: int, down: int, count: int) -> Array:
    half = _LOBES * max(up, down)
    kernel = np.sinc(np.arange(-half, half + 1) / max(up, down))
    kernel *= np.kaiser(len(kernel), _KAISER_BETA)
    taps = 2 * half // up + 1
    kernel = np.pad(kernel * up / kernel.sum(), (0, up))
    last, phase = np.divmod(np.arange(count) * down + half, up)
    padded = np.pad(samples, taps)
    result = np.zeros(count)
    for tap in range(taps):
        result += kernel[phase + tap * up] * padded[last + taps - tap]
    return result
