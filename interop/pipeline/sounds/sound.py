"""A sound file's samples."""

from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from pathlib import Path

import numpy as np
import soundfile

from interop.base.arrays import Array
from interop.base.errors import InputError

FULL_SCALE = 32768
"""Of 16-bit samples."""

_LOSSY = ("MPEG", "VORBIS", "OPUS")


@dataclass(frozen=True, eq=False)
class Sound:
    samples: Array
    """Of shape (length, channels), at a full scale of 1."""
    rate: int
    is_lossy: bool = False
    batch_length: int = 0
    """The reference pads it to so many samples, for a longer sound in its batch."""
    prepared: dict[object, Array] = field(default_factory=dict, init=False)
    """The last few results of mixing and resampling it."""

    @property
    def channels(self) -> int:
        return self.samples.shape[1]

    @property
    def is_silent(self) -> bool:
        return not self.samples.any()

    @cached_property
    def richness(self) -> float:
        """From 0 to 1: how much it can show. Loud noise shows most, and a tone or a click least."""
        start = max(len(self.samples) // 2 - self.rate // 2, 0)
        second = self.samples[start : start + self.rate, 0]
        if not second.any():
            return 0.0
        magnitudes = np.abs(np.fft.rfft(second))
        flatness = np.median(magnitudes) / magnitudes.mean()
        loudness = min(10 * np.abs(second).max(), 1)
        return float(flatness * loudness * np.count_nonzero(second) / self.rate / self.channels)


def read_sound(path: Path) -> Sound:
    try:
        with soundfile.SoundFile(path) as file:
            samples = file.read(file.frames, always_2d=True)
            return Sound(samples, file.samplerate, is_lossy=file.subtype.startswith(_LOSSY))
    except soundfile.SoundFileError as error:
        raise InputError(f"{path.name} is a damaged sound file: {error}") from None


def in_16_bits(samples: Array, rate: int) -> Sound:
    """As a 16-bit file holds them. `samples` may lack the axis of channels."""
    levels = np.clip(np.rint(samples * FULL_SCALE), -FULL_SCALE, FULL_SCALE - 1)
    return Sound(np.column_stack([levels]) / FULL_SCALE, rate)


def wav_bytes(sound: Sound, *, as_floats: bool = False) -> bytes:
    file = BytesIO()
    if as_floats:
        soundfile.write(file, sound.samples, sound.rate, "FLOAT", format="WAV")
    else:
        levels = in_16_bits(sound.samples, sound.rate).samples * FULL_SCALE
        soundfile.write(file, levels.astype(np.int16), sound.rate, "PCM_16", format="WAV")
    return file.getvalue()
