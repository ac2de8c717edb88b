"""Where the search for the reference's recipe begins."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.sounds import moves
from interop.pipeline.sounds.comparison import Example
from interop.pipeline.sounds.filters import window_of
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.search import Disorder, Search, with_bands_of
from interop.pipeline.sounds.spectrum import cut_frames

_WHISPER = Recipe(
    length=480_000, ending="drop last", logarithm="log10", clamp=8.0, scale=0.25, shift=1.0
)
_LIBROSA = Recipe(frame=2048, hop=512, fft=2048, edge="zeros")
_TORCHAUDIO = Recipe(hop=200, mel_scale="htk", has_unit_area=False)
_HIFI_GAN = Recipe(frame=1024, hop=256, fft=1024, centring="half less hop", power=1, floor=1e-5)
_TENSORFLOW = replace(
    _TORCHAUDIO, hop=160, fft=512, is_frame_centred=False, centring="none", triangles="mels"
)
_USUAL = (Recipe(), _WHISPER, _LIBROSA, _TORCHAUDIO, _HIFI_GAN, _TENSORFLOW)
_CLOSE = 0.01
"""A disorder this small leaves no doubt about the frames."""
_MOST_HOPS = 4


def clicks(rate: int) -> Array:
    """So far apart that a frame seldom holds two. Each has a flat spectrum."""
    samples = np.zeros(int(0.95 * rate))
    random = np.random.default_rng(0)
    places = np.arange(500, len(samples) - 500, 1_100)
    samples[places + random.integers(300, size=len(places))] = random.uniform(0.2, 1, len(places))
    return samples


def start_for(
    examples: Sequence[Example], of_clicks: Example, hop_seconds: tuple[float, float]
) -> Recipe:
    """A usual recipe if one is close, and otherwise the frames that the clicks show."""
    rate, values = of_clicks.sound.rate, examples[0].values
    if values.ndim == 1:
        return Recipe(rate=rate, is_waveform=True)
    usual = [with_bands_of(replace(recipe, rate=rate), values) for recipe in _USUAL]
    disorder = Search(examples, base=usual[0]).disorder
    closest = min(usual, key=disorder)
    if disorder(closest) < _CLOSE:
        return closest
    framings = _framings(usual[0], examples, hop_seconds)
    return min(framings, key=_LoudnessDisorder(of_clicks), default=closest)


def _framings(
    recipe: Recipe, examples: Sequence[Example], hop_seconds: tuple[float, float]
) -> Iterator[Recipe]:
    rate = examples[0].sound.rate
    shortest, longest = (rate * seconds for seconds in hop_seconds)
    hops = sorted(hop for hop in moves.usual_hops(rate) if shortest <= hop <= longest)
    if not hops and longest - shortest < _MOST_HOPS:
        hops = list(range(int(shortest) + 1, int(longest) + 1))
    for hop in hops[:_MOST_HOPS]:
        yield from moves.frame_moves(replace(recipe, hop=hop), examples)


class _LoudnessDisorder(Disorder):
    """Of whole frames. With clicks, it needs neither the filters nor the size of the FFT."""

    def __init__(self, example: Example) -> None:
        loudness = example.values.max(axis=1, keepdims=True)
        super().__init__(Example(example.sound, loudness))

    def levels(self, recipe: Recipe) -> Array:
        samples = self.example.sound.samples[:, 0]
        numbers = self.example.excerpt[self.points]
        frames = cut_frames(recipe, samples, recipe.length or len(samples), numbers)
        return np.log(np.abs(frames) @ window_of(recipe) + 1e-3)
