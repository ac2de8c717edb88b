"""A bound that needs no recipe: how far the reference moves when its samples are jittered."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.numerics.precision import Precision
from interop.pipeline.elements import sizes_of
from interop.pipeline.sounds.reference import Reference
from interop.pipeline.sounds.replay import DEVIATIONS, UNIT, Arithmetic
from interop.pipeline.sounds.sound import FULL_SCALE, Sound

_USUAL_FFT = 512
"""A Fourier angle is up to so many times its own rounding off. The true size is not known."""
_RERUNS = 3
_BLOCK, _REACH = 256, 4
"""An FFT spreads its error over a frame, which reaches at most so many blocks from a sample."""
_TERMS = 64
"""Of a sum that follows the logarithm, such as a cosine transform."""


class Reruns:
    """The reference on copies of one source. They are float files if it reads those alike."""

    def __init__(self, reference: Reference, sound: Sound, alone: Array) -> None:
        """`alone` is what it gives for the source itself."""
        self._reference, self._sound = reference, sound
        self._unchanged = reference(sound, as_floats=True)
        self.as_floats = (
            self._unchanged is not None
            and self._unchanged.shape == alone.shape
            and bool(np.allclose(self._unchanged, alone, rtol=1e-3, atol=1e-3, equal_nan=True))
        )
        if not self.as_floats:
            self._unchanged = reference(sound)

    def limits(self, expected: Array, arithmetic: Arithmetic) -> Array | None:
        """None if the reference fails on the copies."""
        unchanged = self._unchanged
        if unchanged is None or unchanged.ndim != expected.ndim:
            return None
        spread = np.zeros(unchanged.shape)
        random = np.random.default_rng(0)
        for _ in range(_RERUNS):
            jittered = self._jittered(arithmetic, random)
            moved = self._reference(jittered, as_floats=self.as_floats)
            if moved is None or moved.shape != unchanged.shape:
                return None
            spread = np.fmax(spread, np.nan_to_num(np.abs(moved - unchanged), posinf=0))
        spread = _widened(spread)[tuple(map(slice, expected.shape))]
        if spread.shape != expected.shape:
            batch_padding = [(0, more) for more in np.subtract(expected.shape, spread.shape)]
            spread = np.pad(spread, batch_padding, mode="edge" if spread.size else "constant")
        return DEVIATIONS * spread + _last_steps(expected, arithmetic.precision)

    def _jittered(self, arithmetic: Arithmetic, random: np.random.Generator) -> Sound:
        samples = self._sound.samples
        noise = _loudness(samples) * max(_USUAL_FFT * UNIT, arithmetic.step_rounding / 2)
        if not self.as_floats:
            noise = np.where(noise > 0, np.maximum(noise, 0.5 / FULL_SCALE), 0)
        if arithmetic.has_other_decoder:
            noise += 0.5 / FULL_SCALE
        gain = 1 + random.choice([-1, 1]) * _USUAL_FFT * UNIT / DEVIATIONS
        return replace(
            self._sound, samples=gain * samples + noise * random.normal(size=samples.shape)
        )


def _loudness(samples: Array) -> Array:
    """For each sample, the level of a noise whose bins are half the loudest bin near it.

    That is about the root mean square of a noisy sound. A tone's errors gather in a few bins.
    """
    padded = np.pad(samples.T, ((0, 0), (0, _BLOCK - len(samples) % _BLOCK)))
    bins = np.fft.rfft(padded.reshape(len(padded), -1, _BLOCK))
    blocks = np.abs(bins).max(axis=(0, 2)) / (2 * _BLOCK**0.5)
    for _ in range(_REACH):
        blocks = _widened(blocks)
    return np.repeat(blocks, _BLOCK)[: len(samples), None]


def _widened(spread: Array) -> Array:
    """Each element gets its neighbours' largest, since a few reruns may miss one by chance."""
    for axis in range(spread.ndim):
        own = np.moveaxis(spread, axis, 0)
        widest = own.copy()
        widest[1:] = np.maximum(widest[1:], own[:-1])
        widest[:-1] = np.maximum(widest[:-1], own[1:])
        spread = np.moveaxis(widest, 0, axis)
    return spread


def _last_steps(expected: Array, precision: Precision) -> Array:
    """Their rounding, which no jitter of the samples shows."""
    sizes = sizes_of(expected)
    limits = DEVIATIONS * precision.rounding * sizes + precision.underflow
    if (expected < 0).any():  # A small value may be what is left of large ones.
        limits += _TERMS * UNIT * sizes.max() + precision.rounding * np.median(sizes)
    return limits
