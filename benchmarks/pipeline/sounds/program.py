"""A sound front end with a switch for each thing that programs do differently."""

from dataclasses import dataclass
from math import gcd
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
from scipy import fft, signal

from benchmarks.pipeline.sounds.parts import mel_matrix, transform
from interop.base.arrays import Array


@dataclass(frozen=True, kw_only=True)
class Program:
    """Called on files, it gives a batch."""

    rate: int = 16_000
    resampler: str = "poly"
    channels: str = "mean"
    divisor: float = 32768
    emphasis: float = 0
    seconds: float | None = None
    standardize: float | None = None
    """The epsilon."""
    n_fft: int | None = 400
    """None for the waveform itself."""
    win_length: int | None = None
    hop: int = 160
    padding: str = "centre"
    pad_mode: Any = "reflect"
    drop_last: bool = False
    window: str = "hann"
    periodic: bool = True
    fft_norm: float = 0
    """The spectrum is divided by this power of `n_fft`."""
    power: int = 2
    root_epsilon: float = 0
    n_mels: int | None = 80
    htk: bool = False
    fmin: float = 0
    fmax: float | None = None
    slaney_norm: bool = True
    triangles: str = "hertz"
    log: str | None = "log10"
    floor: float = 1e-10
    add_floor: bool = False
    top: float | None = None
    from_peak: bool = False
    cepstra: int | None = None
    affine: tuple[float, float] = (1, 0)
    time_last: bool = True
    scrambled: bool = False
    arithmetic: str = "float64"
    """Or a float32 transform: "fft", "table", "naive" or "recurrence"."""

    def __call__(self, paths: list[Path]) -> Array:
        return np.stack([self.features(path) for path in paths]).astype(np.float32)

    @property
    def dtype(self) -> Any:
        return np.float64 if self.arithmetic == "float64" else np.float32

    def features(self, path: Path) -> Array:
        values = self._samples(path)
        if self.n_fft:
            with np.errstate(divide="ignore"):
                values = self._compressed(self._spectrum(values, self.n_fft))
        values = values * self.affine[0] + self.affine[1]
        values = values.T if self.time_last else values
        return values.T.reshape(values.shape) if self.scrambled else values

    def _samples(self, path: Path) -> Array:
        stored, rate = soundfile.read(path, always_2d=True)
        columns = (stored * 32768).astype(self.dtype) / self.dtype(self.divisor)
        samples = {
            "mean": columns.mean(axis=1),
            "sum": columns.sum(axis=1),
            "left": columns[:, 0],
            "right": columns[:, -1],
            "interleaved": columns.ravel(),
        }[self.channels]
        if rate != self.rate:
            samples = self._resampled(samples, rate).astype(self.dtype)
        if self.emphasis:
            samples = np.append(samples[0], samples[1:] - self.emphasis * samples[:-1])
        length = round(self.seconds * self.rate) if self.seconds else len(samples)
        samples = samples[:length]
        if self.standardize is not None:
            centred = samples - self._mean(samples)
            samples = centred / np.sqrt(self._mean(centred**2) + self.standardize)
        return np.pad(samples, (0, length - len(samples)))

    def _mean(self, values: Array) -> Array:
        is_one_by_one = self.arithmetic in ("naive", "recurrence")
        return values.cumsum()[-1] / len(values) if is_one_by_one else values.mean()

    def _resampled(self, samples: Array, rate: int) -> Array:
        common = gcd(rate, self.rate)
        up, down = self.rate // common, rate // common
        count = -(-len(samples) * up // down)
        if self.resampler == "poly":
            return signal.resample_poly(samples, up, down)
        if self.resampler == "sharp":
            most = max(up, down)
            taps = signal.firwin(64 * most + 1, 0.95 / most, window=("kaiser", 12))
            return signal.resample_poly(samples, up, down, window=taps)
        if self.resampler == "fft":
            return signal.resample(samples, count)
        if self.resampler == "linear":
            return np.interp(np.arange(count) * rate / self.rate, np.arange(len(samples)), samples)
        return samples

    def _spectrum(self, samples: Array, n_fft: int) -> Array:
        width = self.win_length or n_fft
        window = signal.get_window(self.window, width, fftbins=self.periodic).astype(self.dtype)
        if self.padding != "tensorflow":
            left = (n_fft - width) // 2
            window = np.pad(window, (left, n_fft - width - left))
        pad = {"centre": n_fft // 2, "vocoder": (n_fft - self.hop) // 2}.get(self.padding, 0)
        padded = np.pad(samples, pad, mode=self.pad_mode)
        frames = np.lib.stride_tricks.sliding_window_view(padded, len(window))[:: self.hop]
        frames = (frames[:-1] if self.drop_last else frames) * window
        powers = np.zeros((len(frames), n_fft // 2 + 1), self.dtype)
        heard = frames.any(axis=1)
        bins = transform(frames[heard], n_fft, self.arithmetic) / n_fft**self.fft_norm
        powers[heard] = bins.real**2 + bins.imag**2
        spectrum = powers if self.power == 2 else np.sqrt(powers + self.root_epsilon)
        if self.n_mels is None:
            return spectrum
        return spectrum @ mel_matrix(
            np.linspace(0, self.rate / 2, n_fft // 2 + 1, dtype=self.dtype),
            self.n_mels,
            (self.fmin, self.fmax or self.rate / 2),
            htk=self.htk,
            slaney_norm=self.slaney_norm,
            triangles=self.triangles,
        )

    def _compressed(self, values: Array) -> Array:
        if self.log:
            values = values + self.floor if self.add_floor else np.maximum(values, self.floor)
            values = np.log(values) if self.log == "ln" else np.log10(values)
            values *= 10 if self.log == "power dB" else 1
            if self.from_peak:
                values -= values.max()
            if self.top:
                values = np.maximum(values, values.max() - self.top)
        return fft.dct(values, norm="ortho")[:, : self.cepstra] if self.cepstra else values
