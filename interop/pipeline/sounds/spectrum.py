"""The second half of a recipe: from samples to the model's input, in float64.

A spectrogram has the shape (frames, bands).
"""

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds.filters import mel_filters, window_of
from interop.pipeline.sounds.recipe import Logarithm, Recipe
from interop.pipeline.sounds.samples import padded_length, rate_of, samples_of
from interop.pipeline.sounds.sound import Sound

LOG_UNITS: dict[Logarithm, float] = {
    "ln": 1.0,
    "log10": 1 / np.log(10),
    "log2": 1 / np.log(2),
    "10 log10": 10 / np.log(10),
    "20 log10": 20 / np.log(10),
}
"""Each as a multiple of the natural logarithm."""


def shape_of(recipe: Recipe, sound: Sound) -> tuple[int, ...]:
    length = padded_length(recipe, sound)
    if recipe.is_waveform:
        return (length,)
    return recipe.frames or recipe.frames_in(length), recipe.width


def cut_frames(recipe: Recipe, samples: Array, length: int, numbers: Array) -> Array:
    """The frames with these numbers. The samples are padded with zeros to `length`."""
    places = (numbers * recipe.hop + recipe.start)[:, None] + np.arange(recipe.frame)
    if recipe.padding and recipe.edge != "zeros":
        last = length - 1
        before, after = places < 0, (places > last) & (places <= last + recipe.padding)
        if recipe.edge == "repeat":
            places[before], places[after] = 0, last
        else:
            repeats = int(recipe.edge == "mirror")
            places[before] = -places[before] - repeats
            places[after] = 2 * last - places[after] + repeats
    is_inside = (places >= 0) & (places < len(samples))
    return samples.take(places, mode="clip") * is_inside if samples.size else 0.0 * places


def fft_factor(recipe: Recipe) -> float:
    if recipe.fft_scale == "window":
        return 1 / float(np.linalg.norm(window_of(recipe)))
    return {"none": 1, "root": recipe.fft**-0.5, "size": 1 / recipe.fft}[recipe.fft_scale]


def magnitudes_of(recipe: Recipe, frames: Array) -> Array:
    return np.abs(np.fft.rfft(frames * (window_of(recipe) * fft_factor(recipe)), recipe.fft))


def raised(recipe: Recipe, magnitudes: Array) -> Array:
    if recipe.power == 2:
        return magnitudes**2
    return np.sqrt(magnitudes**2 + recipe.power_epsilon) if recipe.power_epsilon else magnitudes


def energies_of(recipe: Recipe, sound: Sound, numbers: Array) -> Array:
    """Of the frames with these numbers, before the logarithm."""
    frames = cut_frames(recipe, samples_of(recipe, sound), padded_length(recipe, sound), numbers)
    spectrum = raised(recipe, magnitudes_of(recipe, frames))
    if recipe.bands is None:
        return spectrum
    return spectrum @ mel_filters(recipe, rate_of(recipe, sound)).weights


def logarithms_of(recipe: Recipe, energies: Array) -> Array:
    if recipe.logarithm == "none":
        return energies
    floored = energies + recipe.floor if recipe.adds_floor else np.maximum(energies, recipe.floor)
    return LOG_UNITS[recipe.logarithm] * np.log(floored)


def finished(recipe: Recipe, levels: Array, peak: float, subtracted_peak: float) -> Array:
    """The peak is given twice, since the ends of an interval take opposite ends of it."""
    if recipe.clamp is not None:
        levels = np.maximum(levels, peak - recipe.clamp)
    if recipe.is_below_peak:
        levels = levels - subtracted_peak
    return recipe.scale * levels + recipe.shift
