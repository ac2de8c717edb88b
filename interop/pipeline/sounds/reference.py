"""Finds the reference's recipe, by calling it on sounds of our own."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.pipeline.preprocess import Preprocess
from interop.pipeline.sounds.comparison import Example
from interop.pipeline.sounds.layout import heard_length
from interop.pipeline.sounds.moves import RATES, usual_hops
from interop.pipeline.sounds.probes import bursts
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.samples import own_length
from interop.pipeline.sounds.search import Search
from interop.pipeline.sounds.sound import Sound, in_16_bits, wav_bytes
from interop.pipeline.sounds.spectrum import shape_of
from interop.pipeline.sounds.starts import clicks, start_for

_SECONDS = 0.9173
_WHOLE_HOPS = 12_800
"""A length that the usual hops divide, which tells the ways of ending apart."""
_MOST_RATES, _MOST_FAILURES = 3, 2


class Reference:
    """One input of the reference's, as a function of a sound."""

    def __init__(self, preprocess: Preprocess, name: str, folder: Path) -> None:
        self.preprocess, self.name, self._folder = preprocess, name, folder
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
            values = self.preprocess.alone(path).get(self.name)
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
        rates, hop_seconds = self._rates_and_hop(source.rate)
        for rate in rates:
            probes = [
                in_16_bits(bursts(int(_SECONDS * rate), seed=11), rate),
                in_16_bits(np.zeros(_WHOLE_HOPS), rate),
                in_16_bits(clicks(rate), rate),
                in_16_bits(2e-4 * bursts(int(0.7 * _SECONDS * rate), seed=12), rate),
            ]
            results = [values for values in map(self, probes) if values is not None]
            if len(results) < len(probes) or not _may_have_recipe(results):
                continue
            if np.isnan(results[1]).all():  # It divides silence by its peak.
                del probes[1], results[1]
            if results[0].shape != results[-1].shape:
                self.is_time_last = _is_time_last(results[0], results[-1])
            self._examples = list(map(Example, probes, map(self.by_time, results)))
            start = start_for(self._examples, self._examples[-2], hop_seconds)
            self.recipe = Search(self._examples, start, knows_frames=True).outward_from(start)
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

    def _rates_and_hop(self, source_rate: int) -> tuple[list[int], tuple[float, float]]:
        """The rates that it may work at, the likeliest first, and the range of its hop."""
        noise = bursts(_WHOLE_HOPS, seed=13)
        own, doubled = (self(in_16_bits(noise, rate)) for rate in (source_rate, 2 * source_rate))
        shortest, longest = hop_seconds = self._hop_seconds(source_rate)
        if own is None or doubled is None or np.array_equal(own, doubled):
            return [source_rate], hop_seconds
        rates = list(dict.fromkeys((RATES[0], source_rate, *RATES)))
        if own.ndim == 1:
            rates.sort(key=lambda rate: abs(len(own) - rate * _WHOLE_HOPS / source_rate) > 1)
            return rates, hop_seconds

        def oddness(rate: int) -> int:
            hops = [hop for hop in usual_hops(rate) if shortest <= hop / rate <= longest]
            if not hops:
                return 2
            return 0 if rate == RATES[0] or (rate == source_rate and rate < 44_100) else 1

        return sorted(rates, key=oddness)[:_MOST_RATES], hop_seconds

    def _hop_seconds(self, rate: int) -> tuple[float, float]:
        """The least and the most that it may be, from how many frames two sounds fill.

        They also show which axis is time.
        """
        short = 0.25
        first = self(in_16_bits(bursts(int(short * rate), seed=14), rate))
        for long in (5.0, 0.8):
            second = self(in_16_bits(bursts(int(long * rate), seed=14), rate))
            if first is None or second is None or first.ndim != 2 or second.ndim != 2:
                break
            self.is_time_last = _is_time_last(second, first)
            results = self.by_time(first), self.by_time(second)
            fewer, more = map(heard_length, results)
            if first.shape != second.shape or more < len(results[1]) - 1:  # It was not cut.
                frames = max(more - fewer, 2)
                return (long - short) / (frames + 1), (long - short) / (frames - 1)
        return 0, np.inf


def _may_have_recipe(results: list[Array]) -> bool:
    loud, silent, *_ = results
    if any(values.ndim != loud.ndim or not values.size for values in results):
        return False
    if np.isnan(silent).all():
        return loud.ndim <= 2
    # Silence gives the floor, or the zeros that fill it up. A cepstrum has more in its first band.
    if loud.ndim == 2 and min(silent.shape) > 1:
        first, other = silent[0], silent[:, 0]
        is_flat = [np.allclose(line, line[0], rtol=0.5) for line in (first, other)]
        return all(is_flat) or (any(is_flat) and silent[1, 1] == silent[0, 0])
    return loud.ndim == 1


def _is_time_last(loud: Array, shorter: Array) -> bool:
    if loud.shape != shorter.shape:
        return loud.ndim == 2 and loud.shape[0] == shorter.shape[0]
    # The length is fixed, so the shorter sound ends in frames that are all alike.
    if loud.ndim != 2:
        return False
    return heard_length(shorter.T) / shorter.shape[1] < heard_length(shorter) / shorter.shape[0]


def in_batch(recipe: Recipe, sound: Sound, count: int) -> Sound:
    """With the padding that gives it `count` frames or samples, if it has fewer of its own."""
    if recipe.length or recipe.frames or count <= shape_of(recipe, sound)[0]:
        return sound
    if recipe.is_waveform:
        return replace(sound, batch_length=count)
    missing = count - shape_of(recipe, sound)[0]
    return replace(sound, batch_length=own_length(recipe, sound) + missing * recipe.hop)
