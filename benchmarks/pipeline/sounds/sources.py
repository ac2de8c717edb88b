"""Sounds for the trials: the probes, and ones like a user's recordings."""

from io import BytesIO

import numpy as np
import soundfile
from scipy import signal

from benchmarks.pipeline.trials import Files
from interop.base.arrays import Array
from interop.pipeline.sounds import probes


def probe_files(*names: str) -> Files:
    """All, or those with these names."""
    files = {path.removeprefix("sounds/"): content for path, content in probes.files().items()}
    return {f"{name}.wav": files[f"{name}.wav"] for name in names} or files


def voice(random: np.random.Generator, rate: int, seconds: float) -> Array:
    """A gliding pitch through resonances, in syllables, over the noise of a room."""
    times = np.arange(int(rate * seconds)) / rate
    pitch = random.uniform(90, 250) * (1 + 0.2 * np.sin(random.uniform(3, 9) * times))
    sound = signal.sawtooth(2 * np.pi * np.cumsum(pitch) / rate)
    for formant in random.uniform([300, 1000, 2400], [900, 2200, 3400]):
        sound = sound + 3 * signal.lfilter(*signal.iirpeak(formant, 8, fs=rate), sound)
    sound *= np.maximum(np.sin(random.uniform(12, 25) * times + random.uniform(0, 6)), 0) ** 2
    room = 10 ** random.uniform(-3.5, -2) * random.normal(size=len(times))
    return 10 ** random.uniform(-1.5, -0.1) * (sound / np.abs(sound).max() + room)


def encoded(samples: Array, rate: int, format: str = "WAV", subtype: str | None = None) -> bytes:
    file = BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()


def recordings(random: np.random.Generator, rate: int) -> Files:
    """One mono voice at this rate, and by chance some harder sounds."""

    def spoken(rate: int) -> Array:
        return voice(random, rate, random.uniform(0.5, 1.2))

    files = {"voice.wav": encoded(spoken(rate), rate)}
    if random.random() < 0.4:
        paused = np.concatenate([np.zeros(random.integers(3_000, 6_000)), spoken(rate)])
        files["pause.flac"] = encoded(paused, rate, "FLAC", "PCM_24")
    if random.random() < 0.3:
        left = spoken(rate)
        files["stereo.wav"] = encoded(np.column_stack([left, 0.5 * left[::-1]]), rate)
    if random.random() < 0.3:
        files["studio.wav"] = encoded(spoken(48_000), 48_000)
    if random.random() < 0.3:
        turns = random.uniform(0.005, 0.45) * np.arange(random.integers(6_000, 9_000))
        files["whistle.wav"] = encoded(0.9 * np.sin(2 * np.pi * turns), rate, subtype="FLOAT")
    return files
