"""Fourier transforms and mel filters, as people write them, in the type of their input."""

from functools import lru_cache

import numpy as np
from scipy import fft

from interop.base.arrays import Array


def transform(frames: Array, size: int, arithmetic: str) -> Array:
    frames = np.pad(frames, ((0, 0), (0, size - frames.shape[1])))
    if arithmetic in ("float64", "fft"):
        return fft.rfft(frames)
    if arithmetic == "recurrence":
        return _by_halves(frames)[:, : size // 2 + 1]
    return frames @ _basis(size, rounds_angles=arithmetic == "naive")[:, : size // 2 + 1]


@lru_cache(maxsize=2)
def _basis(size: int, *, rounds_angles: bool) -> Array:
    steps: Array = np.arange(size, dtype=np.float32 if rounds_angles else np.float64)
    angles = 2 * np.pi * steps[:, None] * steps / size
    return (np.cos(angles) - 1j * np.sin(angles)).astype(np.complex64)


def _by_halves(frames: Array) -> Array:
    """The textbook's FFT, in which each twiddle factor is the one before it times the first."""
    count, size = frames.shape
    if size % 2:
        return frames @ _basis(size, rounds_angles=True)
    halves = _by_halves(np.concatenate([frames[:, ::2], frames[:, 1::2]]))
    factors = np.full(size // 2, np.exp(-2j * np.pi / size), np.complex64)
    factors[0] = 1
    even, odd = halves[:count], halves[count:] * np.cumprod(factors)
    return np.concatenate([even + odd, even - odd], axis=1)


def mel_matrix(
    bins: Array,
    count: int,
    limits: tuple[float, float],
    *,
    htk: bool,
    slaney_norm: bool,
    triangles: str,
) -> Array:
    """`bins` are in hertz."""
    low, high = _to_mel(np.array(limits, bins.dtype), htk)
    mels = np.linspace(low, high, count + 2, dtype=bins.dtype)
    hertz = _to_hertz(mels, htk)
    places, points = (_to_mel(bins, htk), mels) if triangles == "mel" else (bins, hertz)
    if triangles == "bins":
        places = np.arange(len(bins))
        points = np.floor((2 * len(bins) - 1) * hertz.astype(float) / (2 * bins[-1]))
    matrix = np.zeros((len(bins), count), bins.dtype)
    for band in range(count):
        left, centre, right = points[band : band + 3]
        up, down = (left <= places) & (places < centre), (centre <= places) & (places < right)
        matrix[up, band] = (places[up] - left) / (centre - left)
        matrix[down, band] = (right - places[down]) / (right - centre)
    return matrix * (2 / (hertz[2:] - hertz[:-2])) if slaney_norm else matrix


def _to_mel(hertz: Array, htk: bool) -> Array:
    if htk:
        return 2595 * np.log10(1 + hertz / 700)
    above = 15 + 27 * np.log(np.maximum(hertz, 1) / 1000) / float(np.log(6.4))
    return np.where(hertz < 1000, 3 * hertz / 200, above)


def _to_hertz(mels: Array, htk: bool) -> Array:
    if htk:
        return 700 * (10 ** (mels / 2595) - 1)
    return np.where(mels < 15, 200 * mels / 3, 1000 * 6.4 ** ((mels - 15) / 27))
