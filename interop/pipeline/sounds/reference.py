"""Finds the reference's recipe, by calling it on sounds of our own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.pipeline.preprocess import Preprocess
from interop.pipeline.sounds.comparison import Example
from interop.pipeline.sounds.layout import heard_length
from interop.pipeline.sounds.moves import HOPS, RATES
from interop.pipeline.sounds.probes import bursts
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.samples import own_length
from interop.pipeline.sounds.search import Search, with_bands_of
from interop.pipeline.sounds.sound import Sound, in_16_bits, wav_bytes
from interop.pipeline.sounds.spectrum import shape_of

_WHISPER = Recipe(
    length=480_000, ending="drop last", logarithm="log10", clamp=8.0, scale=0.25, shift=1.0
)
_LIBROSA = Recipe(frame=2048, hop=512, fft=2048, edge="zeros")
_TORCHAUDIO = Recipe(hop=200, mel_scale="htk", has_unit_area=False)
_HIFI_GAN = Recipe(frame=1024, hop=256, fft=1024, centring="half less hop", power=1, floor=1e-5)
_TENSORFLOW = replace(
    _TORCHAUDIO, hop=160, fft=512, is_frame_centred=False, centring="none", triangles="mels"
)
_STARTS = (Recipe(), _WHISPER, _LIBROSA, _TORCHAUDIO, _HIFI_GAN, _TENSORFLOW)

_SECONDS = 0.9173
_WHOLE_HOPS = 12_800
"""A length that the usual hops divide, which tells the ways of ending apart."""
_MOST_RATES, _MOST_FAILURES = 4, 2


class Reference:
    """One input of the reference's, as a function of a sound."""

    def __init__(self, preprocess: Preprocess, name: str, folder: Path) -> None:
        self._preprocess, self.name, self._folder = preprocess, name, folder
        self._calls = self._failures = 0
        self._examples: list[Example] = []
        self.recipe: Recipe | None = None
        self.is_time_last = False

    def __call__(self, sound: Sound, *, as_floats: bool = False) -> Array | None:
        """None if it fails."""
        self._calls += 1
        path = self._folder / f"{self._calls}.wav"  # It may cache its results by path.
        path.write_bytes(wav_bytes(sound, as_floats=as_floats))
        try:
            values = self._preprocess.alone(path).get(self.name)
        except InputError:
            return None
        finally:
            path.unlink()
        return None if values is None else np.squeeze(values).astype(float)

    def by_time(self, values: Array) -> Array:
        """From its own layout to that of a replay, or back."""
        return values.T if self.is_time_last else values

    def fit(self, source: Sound) -> None:
        """`source` is one that it takes. `recipe` stays None if none describes it."""
        for rate in self._rates(source):
            probes = [
                in_16_bits(bursts(int(_SECONDS * rate), seed=11), rate),
                in_16_bits(np.zeros(_WHOLE_HOPS), rate),
                in_16_bits(np.pad(bursts(rate // 5, seed=15), rate // 4), rate),
                in_16_bits(2e-4 * bursts(int(0.7 * _SECONDS * rate), seed=12), rate),
            ]
            results = [values for values in map(self, probes) if values is not None]
            if len(results) < len(probes) or not _may_have_recipe(results):
                continue
            self.is_time_last = _is_time_last(results[0], results[-1])
            self._examples = list(map(Example, probes, map(self.by_time, results)))
            self.recipe = self._fitted(rate)
            if self.recipe:
                return

    def describe(self, sound: Sound, expected: Array) -> Example | None:
        """The example that a source is, if the recipe gives it. That may take a better recipe."""
        example = Example(sound, self.by_time(expected))
        if self.recipe is None or example.values.shape[1:] != self._examples[0].values.shape[1:]:
            return None
        if example.follows(self.recipe):
            return example
        copy = in_16_bits(sound.samples, sound.rate)
        alone = self(copy)
        if alone is not None and alone.shape != expected.shape and alone.ndim == expected.ndim:
            self._learn(Example(copy, self.by_time(alone)))
            example = Example(in_batch(self.recipe, sound, len(example.values)), example.values)
        return example if self._learn(example) else None

    def may_have(self, recipe: Recipe) -> bool:
        """Whether nothing that it has given rules that one out."""
        return all(example.follows(recipe) for example in self._examples)

    def _learn(self, example: Example) -> bool:
        """Stereo, another rate or a batch's padding show fields that our own sounds did not."""
        if self.recipe is None or not example.values.size:
            return False
        if example.follows(self.recipe):
            return True
        if self._failures == _MOST_FAILURES:
            return False
        examples = [*self._examples, example]
        found = Search(examples, base=self.recipe).outward_from(self.recipe)
        if found is None:
            self._failures += 1
            return False
        self.recipe, self._examples = found, examples
        return True

    def _rates(self, source: Sound) -> list[int]:
        """Those that it may work at, the likeliest first."""
        noise = bursts(_WHOLE_HOPS, seed=13)
        own, doubled = (self(in_16_bits(noise, rate)) for rate in (source.rate, 2 * source.rate))
        if own is None or doubled is None:
            return [source.rate]
        if np.array_equal(own, doubled):
            return list(dict.fromkeys((source.rate, RATES[0])))
        rates = list(dict.fromkeys((RATES[0], source.rate, *RATES)))
        if own.ndim == 1:
            return sorted(
                rates, key=lambda rate: abs(len(own) - rate * _WHOLE_HOPS / source.rate) > 1
            )
        shortest, longest = self._hop_seconds(source.rate, is_fixed=own.shape == doubled.shape)
        rates.sort(key=lambda rate: not any(shortest <= hop / rate <= longest for hop in HOPS))
        return rates[:_MOST_RATES]

    def _hop_seconds(self, rate: int, *, is_fixed: bool) -> tuple[float, float]:
        """The least and the most that it may be, from how many frames two sounds fill."""
        short, long = 0.2, 0.85 if is_fixed else 5.0
        sounds = [in_16_bits(bursts(int(time * rate), seed=14), rate) for time in (short, long)]
        first, second = map(self, sounds)
        if first is None or second is None or first.ndim != 2 or second.ndim != 2:
            return 0, np.inf
        if _is_time_last(second, first):
            first, second = first.T, second.T
        frames = max(heard_length(second) - heard_length(first), 2)
        return (long - short) / (frames + 1), (long - short) / (frames - 1)

    def _fitted(self, rate: int) -> Recipe | None:
        values = self._examples[0].values
        starts = [
            with_bands_of(replace(start, rate=rate, is_waveform=values.ndim == 1), values)
            for start in (_STARTS if values.ndim == 2 else _STARTS[:1])
        ]
        ranking = Search(self._examples, base=starts[0])
        start = min(starts, key=ranking.disorder)
        return Search(self._examples, base=start).outward_from(start)


def _may_have_recipe(results: list[Array]) -> bool:
    loud, silent, *_ = results
    if any(values.ndim != loud.ndim or not values.size for values in results):
        return False
    # Silence gives the floor, or the zeros that fill it up. A cepstrum has more in its first band.
    if loud.ndim == 2 and min(silent.shape) > 1:
        first, other = silent[0], silent[:, 0]
        is_flat = [np.allclose(line, line[0], rtol=0.5) for line in (first, other)]
        return all(is_flat) or (any(is_flat) and silent[1, 1] == silent[0, 0])
    return loud.ndim == 1


def _is_time_last(loud: Array, shorter: Array) -> bool:
    if loud.shape != shorter.shape:
        return loud.ndim == 2 and loud.shape[0] == shorter.shape[0]
    # The length is fixed. Our sound's loudness changes with time, and its spectrum is flat.
    return loud.ndim == 2 and _unevenness(loud.T) > _unevenness(loud)


def _unevenness(values: Array) -> float:
    """Of the rows' mean ranks, beyond a steady slope."""
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape).mean(axis=1)
    return float(np.abs(np.diff(ranks)).sum())


def in_batch(recipe: Recipe, sound: Sound, count: int) -> Sound:
    """With the padding that gives it `count` frames or samples, if it has fewer of its own."""
    if recipe.length or recipe.frames or count <= shape_of(recipe, sound)[0]:
        return sound
    if recipe.is_waveform:
        return replace(sound, batch_length=count)
    missing = count - shape_of(recipe, sound)[0]
    return replace(sound, batch_length=own_length(recipe, sound) + missing * recipe.hop)
