"""Windows and mel filters."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds.recipe import MelScale, Recipe, Triangles, Window

_HTK_BEND = 700.0
_SLANEY_KNEE, _SLANEY_MELS, _SLANEY_STEP = 1000.0, 15.0, np.log(6.4) / 27
"""Slaney's scale is linear up to the knee, in hertz, and logarithmic from there."""


class MelFilters(NamedTuple):
    """Both have the shape (bins, bands)."""

    weights: Array
    slack: Array
    """How far each weight moves, for each unit of relative error in its triangle's corners."""


def window_of(recipe: Recipe) -> Array:
    return _window(recipe.window, recipe.frame, recipe.is_symmetric)


@lru_cache(maxsize=32)
def _window(kind: Window, length: int, is_symmetric: bool) -> Array:
    turn = np.arange(length) / (length - 1 if is_symmetric else length)
    cosine = np.cos(2 * np.pi * turn)
    windows: dict[Window, Array] = {
        "hann": 0.5 - 0.5 * cosine,
        "hamming": 0.54 - 0.46 * cosine,
        "blackman": 0.42 - 0.5 * cosine + 0.08 * np.cos(4 * np.pi * turn),
        "povey": (0.5 - 0.5 * cosine) ** 0.85,
        "sine": np.sin(np.pi * turn),
        "bartlett": 1 - np.abs(2 * turn - 1),
        "rectangular": np.ones(length),
    }
    return windows[kind]


def mel_filters(recipe: Recipe, rate: int) -> MelFilters:
    limits = recipe.lowest, recipe.highest or rate / 2
    shape = recipe.mel_scale, recipe.triangles, recipe.has_unit_area
    return _mel_filters(rate, recipe.fft, recipe.bands, limits, *shape)


@lru_cache(maxsize=8)
def _mel_filters(
    rate: int,
    fft: int,
    bands: int,
    limits: tuple[float, float],
    scale: MelScale,
    triangles: Triangles,
    has_unit_area: bool,
) -> MelFilters:
    lowest, highest = _mels(np.array(limits), scale)
    corner_mels = np.linspace(lowest, highest, bands + 2)
    corner_hertz = _hertz(corner_mels, scale)
    bins = np.arange(fft // 2 + 1.0)
    if triangles == "hertz":
        places, corners = bins * rate / fft, corner_hertz
    elif triangles == "mels":
        places, corners = _mels(bins * rate / fft, scale), corner_mels
    elif triangles == "bins down":
        places, corners = bins, np.floor(corner_hertz * (fft + 1) / rate)
    else:
        places, corners = bins, np.rint(corner_hertz * fft / rate)
    widths = np.maximum(np.diff(corners), 1e-9)
    rising = 1 + (places[:, None] - corners[1:-1]) / widths[:-1]
    falling = (corners[2:] - places[:, None]) / widths[1:]
    heights = np.minimum(rising, falling)
    # A corner is an exponential less a constant, and its error grows with that of its mel.
    size = (corner_hertz[1:-1] + _HTK_BEND) * (1 + np.log1p(corner_hertz[1:-1] / _HTK_BEND))
    slack = (heights > -1e-3) * (size / np.diff(corner_hertz)[:-1])
    area = 2 / (corner_hertz[2:] - corner_hertz[:-2]) if has_unit_area else 1.0
    return MelFilters(np.maximum(heights, 0) * area, slack * area)


def _mels(hertz: Array, scale: MelScale) -> Array:
    if scale == "htk":
        return 1127 * np.log1p(hertz / _HTK_BEND)
    ratio = hertz / _SLANEY_KNEE
    return _SLANEY_MELS * np.minimum(ratio, 1) + np.log(np.maximum(ratio, 1)) / _SLANEY_STEP


def _hertz(mels: Array, scale: MelScale) -> Array:
    if scale == "htk":
        return _HTK_BEND * np.expm1(mels / 1127)
    above = np.maximum(mels - _SLANEY_MELS, 0)
    return _SLANEY_KNEE * np.minimum(mels / _SLANEY_MELS, 1) * np.exp(_SLANEY_STEP * above)
