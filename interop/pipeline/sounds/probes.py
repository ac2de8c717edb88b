"""Sounds in which faults show. All are 16-bit WAV files with the plain 44-byte header."""

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds.sound import in_16_bits, wav_bytes

RATE = 16_000
_OTHER_RATE = 44_100


def files() -> dict[str, bytes]:
    clicks = np.zeros(8_000)
    clicks[[3, 1_600, 3_277, 5_039, 7_995]] = [0.9, -1.0, 0.5, 0.01, -0.7]
    at_usual_rate = {
        "bursts": bursts(16_037, seed=1),
        "noise": 0.3 * _noise(8_000, seed=2) + 0.05,
        "quiet": 1e-3 * bursts(8_191, seed=3),
        "tone": _tone(440, 8_000, RATE),
        "sweep": _sweep(12_345, RATE),
        "clicks": clicks,
        "silence": np.zeros(4_800),
        "stereo": np.column_stack([bursts(9_001, seed=4), _tone(1_234, 9_001, RATE)]),
    }
    sounds = {name: in_16_bits(samples, RATE) for name, samples in at_usual_rate.items()}
    mixture = 0.5 * (bursts(22_491, seed=5) + _sweep(22_491, _OTHER_RATE))
    sounds[f"rate-{_OTHER_RATE}"] = in_16_bits(mixture, _OTHER_RATE)
    return {f"sounds/{name}.wav": wav_bytes(sound) for name, sound in sounds.items()}


def bursts(length: int, seed: int) -> Array:
    """Noise whose loudness wanders over 40 dB, so that no two frames or bands are alike."""
    knots = np.linspace(0, length, 2 + length // 300)
    decades = _noise(len(knots), seed + 1_000) - 1
    decades[[0, -1]] = -0.3  # The ends are loud, to show how they are padded.
    return 0.9 * _noise(length, seed) * 10 ** np.interp(np.arange(length), knots, decades)


def _noise(length: int, seed: int) -> Array:
    # NumPy promises the same numbers in every version only for RandomState.
    return np.random.RandomState(seed).uniform(-1, 1, length)


def _tone(hertz: float, length: int, rate: int) -> Array:
    return 0.8 * np.cos(2 * np.pi * hertz * np.arange(length) / rate)


def _sweep(length: int, rate: int) -> Array:
    """From 20 Hz to half the rate."""
    hertz = np.linspace(20, rate / 2, length)
    return 0.7 * np.sin(2 * np.pi * np.cumsum(hertz) / rate)
