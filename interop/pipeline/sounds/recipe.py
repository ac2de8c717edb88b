"""What a program does to a sound, as plain values. One is fitted to each side."""

from dataclasses import dataclass, fields, replace
from typing import Any, Literal

Resampler = Literal["none", "polyphase", "fourier", "linear", "nearest", "other"]
Mix = Literal["mean", "sum", "first", "last", "interleaved"]
Normalization = Literal["none", "standard", "standard with padding", "peak"]
Centring = Literal["none", "half", "half less hop"]
Edge = Literal["reflect", "zeros", "repeat", "mirror"]
Ending = Literal["whole", "drop last", "pad last", "hops down", "hops up", "hops and one"]
Window = Literal["hann", "hamming", "blackman", "povey", "sine", "bartlett", "rectangular"]
MelScale = Literal["slaney", "htk"]
Triangles = Literal["hertz", "mels", "bins down", "bins nearest"]
FftScale = Literal["none", "root", "size", "window"]
Logarithm = Literal["none", "ln", "log10", "log2", "10 log10", "20 log10"]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The fields are in the order of their use."""

    mix: Mix = "mean"
    rate: int | None = None
    """None for each file's own."""
    resampler: Resampler = "none"
    """With "none", a file is taken to be at `rate`. "other" is any good low-pass filter."""
    delay: int = 0
    """Of the resampler's filter, in the file's samples."""
    rounds_length_up: bool = True
    """Of a resampled sound."""
    gain: float = 1.0
    emphasis: float = 0.0
    """y[i] = x[i] - emphasis x[i - 1]"""
    length: int | None = None
    """The samples are padded with zeros, or cut, to so many."""
    normalization: Normalization = "none"
    variance_epsilon: float = 1e-7
    is_variance_unbiased: bool = False
    """Whether the sum of squares is divided by N − 1, and not by N."""

    is_waveform: bool = False
    """If so, only `scale` and `shift` follow."""
    frame: int = 400
    hop: int = 160
    fft: int = 400
    is_frame_centred: bool = True
    """Whether a frame lies in the middle of a stretch of `fft` samples, or stands alone."""
    centring: Centring = "half"
    edge: Edge = "reflect"
    ending: Ending = "whole"
    frames: int | None = None
    """The result is filled up with zeros, or cut, to so many frames."""
    window: Window = "hann"
    is_symmetric: bool = False

    fft_scale: FftScale = "none"
    power: int = 2
    power_epsilon: float = 0.0
    """It is added before the square root that gives a magnitude."""
    bands: int | None = None
    """None for a plain spectrogram."""
    mel_scale: MelScale = "slaney"
    lowest: float = 0.0
    highest: float | None = None
    """In hertz. None for half the rate."""
    triangles: Triangles = "hertz"
    has_unit_area: bool = True

    floor: float = 1e-10
    adds_floor: bool = False
    logarithm: Logarithm = "none"
    is_below_peak: bool = False
    """Whether the largest logarithm is subtracted."""
    clamp: float | None = None
    """No logarithm is further than this below the largest."""
    scale: float = 1.0
    shift: float = 0.0

    @property
    def span(self) -> int:
        return self.fft if self.is_frame_centred else self.frame

    @property
    def width(self) -> int:
        """The values in one frame of the result."""
        return self.bands or self.fft // 2 + 1

    @property
    def padding(self) -> int:
        """At each end, in samples."""
        if self.centring == "none":
            return 0
        return (self.span if self.centring == "half" else self.span - self.hop) // 2

    @property
    def start(self) -> int:
        """Of the first frame. It is negative if that lies in the padding."""
        return (self.span - self.frame) // 2 - self.padding

    def frames_in(self, length: int) -> int:
        """Before any are added or cut for `frames`."""
        room = length + 2 * self.padding - self.span
        counts: dict[Ending, int] = {
            "whole": room // self.hop + 1,
            "drop last": room // self.hop,
            "pad last": -(-max(room, 0) // self.hop) + 1,
            "hops down": length // self.hop,
            "hops up": -(-length // self.hop),
            "hops and one": length // self.hop + 1,
        }
        return max(counts[self.ending], 0)

    def changes_from(self, other: "Recipe") -> list[str]:
        return [name for name in _FIELDS if getattr(self, name) != getattr(other, name)]

    def taking(self, names: list[str], other: "Recipe") -> "Recipe":
        """With the other's values for these fields."""
        values: dict[str, Any] = {name: getattr(other, name) for name in names}
        return replace(self, **values)


_FIELDS = [field.name for field in fields(Recipe)]
