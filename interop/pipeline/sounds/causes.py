"""Names the faults of the sounds that differ."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause
from interop.pipeline.rows import Row
from interop.pipeline.sounds import layout, wording
from interop.pipeline.sounds.comparison import OFF_BY_ONE, Comparison, Example
from interop.pipeline.sounds.measure import Pair
from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.reference import Reference, in_batch
from interop.pipeline.sounds.replay import Arithmetic, Interval, has_other_filter, replay
from interop.pipeline.sounds.samples import is_resampled, mixed
from interop.pipeline.sounds.search import Search
from interop.pipeline.sounds.sound import FULL_SCALE, Sound, read_sound

_MOST_FAILURES = 2
"""Searches that find nothing, before the other sounds are only tried with what is known."""
_MOST_WITNESSES = 6


class PortRecipe:
    """The recipe that gives what the port recorded, as far as its sounds have shown it."""

    def __init__(self, reference: Reference, base: Recipe) -> None:
        self._reference, self._base = reference, base
        self._witnesses: list[Example] = []
        self._failures = 0
        self.recipe = base
        self._changes: dict[str, list[str]] = {}
        """The fields of each cause, where the reference is known to have other values."""
        self._is_scrambled: bool | None = None

    def keep(self, pair: Pair) -> None:
        """A sound on which both sides agree. The recipe must go on giving it."""
        for example, is_scrambled in self._readings(pair):
            if not is_scrambled and example.follows(self.recipe):
                self._witnesses.append(example)
                return

    def learn(self, pair: Pair) -> bool:
        """Whether the recipe gives this sound, after a search if it takes one."""
        readings = self._readings(pair)
        for example, is_scrambled in readings:
            if example.follows(self.recipe):
                if self._is_scrambled is None:
                    self._witnesses.append(example)
                    self._is_scrambled = is_scrambled
                return True
        if not readings or self._failures == _MOST_FAILURES:
            return False
        example, is_scrambled = min(readings, key=lambda reading: _roughness(reading[0].values))
        most_telling = max([*self._witnesses, example], key=lambda one: one.sound.richness)
        examples = [most_telling, *self._witnesses, example]
        found = Search(examples, self._base).outward_from(self.recipe)
        if found is None:
            # If the most telling sound has no recipe, a poorer one would only get a wrong one.
            self._failures = _MOST_FAILURES if self._is_scrambled is None else self._failures + 1
            return False
        self.recipe, self._is_scrambled = found, is_scrambled
        self._base = self._worded_like(found)
        self._changes = {
            cause: fields
            for cause, fields in wording.changed_fields(found, self._base).items()
            if cause == "samples-differ" or self._reference_lacks(found, fields, pair)
        }
        self._witnesses = [*dict.fromkeys(examples)][:_MOST_WITNESSES]
        return True

    def causes_in(self, pair: Pair) -> list[Cause] | None:
        """None if the recipe does not give this sound."""
        examples = (example for example, _ in self._readings(pair))
        example = next((one for one in examples if one.follows(self.recipe)), None)
        if example is None:
            return None
        shown = [
            cause
            for cause, fields in self._changes.items()
            if not example.follows(self.recipe.taking(fields, self._base))
        ]
        if not (shown or self._is_scrambled):
            shown = list(self._changes)
        causes = [wording.cause_of(cause, self.recipe, self._base) for cause in shown]
        if self._is_scrambled:
            causes.append(wording.SCRAMBLED)
        if not causes and has_other_filter(self._base, pair.sound) and self._has_native_witness():
            causes.append(wording.two_filters(self._base.rate or 0))
        return causes or None

    def alone(self, cause: str) -> Callable[[Row], Tensors] | None:
        """A row's inputs with this fault and no other."""
        changes = self._changes
        if cause not in changes or (len(changes) == 1 and not self._is_scrambled):
            return None
        recipe, reference = self._base.taking(changes[cause], self.recipe), self._reference

        def inputs(row: Row) -> Tensors:
            expected = row.expected[reference.name]
            count = len(reference.by_time(np.squeeze(expected)))
            sound = in_batch(self._base, read_sound(Path(row.source)), count)
            values = reference.by_time(replay(recipe, sound, Arithmetic()).value)
            ones = [axis for axis, size in enumerate(expected.shape) if size == 1]
            return {
                **row.expected,
                reference.name: np.expand_dims(values, ones).astype(expected.dtype),
            }

        return inputs

    def _worded_like(self, found: Recipe) -> Recipe:
        """Without mel filters, half the logarithm of the power is that of the magnitude."""
        base, ratio = self._base, found.power / self._base.power
        if ratio == 1 or found.scale != base.scale / ratio:
            return base
        floor = float(f"{base.floor**ratio:.7g}")
        twin = replace(base, power=found.power, scale=found.scale, floor=floor)
        return twin if self._reference.may_have(twin) else base

    def _reference_lacks(self, found: Recipe, fields: list[str], pair: Pair) -> bool:
        """It may have the same floor, say, which its own results never reached."""
        if fields in self._changes.values():
            return True
        recipe = self._base.taking(fields, found)
        is_followed = pair.described is not None and pair.described.follows(recipe)
        return not (is_followed and self._reference.may_have(recipe))

    def _has_native_witness(self) -> bool:
        """Only such a sound rules out the small faults that look like another resampler."""
        return any(
            not (is_resampled(self._base, example.sound) or example.sound.is_silent)
            for example in self._witnesses
        )

    def _readings(self, pair: Pair) -> list[tuple[Example, bool]]:
        """Of what the port recorded, each with whether it is scrambled."""
        if pair.described is None or not pair.actual.size:
            return []
        if self._base.is_waveform:
            views = [(pair.actual, False)] if pair.actual.ndim == 1 else []
        else:
            is_time_last = self._reference.is_time_last
            views = layout.spectrogram_views(pair.actual, self.recipe.width, is_time_last)
        return [
            (Example(pair.described.sound, view, pair.precision), is_scrambled)
            for view, is_scrambled in views
            if self._is_scrambled in (None, is_scrambled)
        ]


def _roughness(values: Array) -> float:
    """Neighbouring frames and bands are alike, unless the values are scrambled."""
    ranks = np.unique(values, return_inverse=True)[1].reshape(values.shape)
    return float(sum(np.abs(np.diff(ranks, axis=axis)).mean() for axis in range(values.ndim)))


def cause_without_recipe(pair: Pair) -> Cause | None:
    """Those that the reference itself can replay: another layout, or other samples."""
    comparison = pair.measure.comparison
    if comparison is None or pair.sound.is_silent:
        return None
    scrambled = layout.scrambled_view(pair.actual, pair.expected)
    if scrambled is not None and Comparison(comparison.interval, scrambled).holds:
        return wording.SCRAMBLED
    if not pair.reruns.as_floats:
        return None
    for phrase, sound in _other_readings(pair.sound):
        values = pair.reference(sound, as_floats=True)
        if values is None or values.shape != pair.expected.shape:
            continue
        is_near = Comparison(Interval.around(values, comparison.limits), comparison.actual).holds
        if is_near and comparison.leads_to(values):
            summary = (
                f"the port gives what Python would for {phrase}; read the samples as Python does"
            )
            return Cause("samples-differ", summary)
    return None


def _other_readings(sound: Sound) -> Iterator[tuple[str, Sound]]:
    for gain in (OFF_BY_ONE, FULL_SCALE):
        yield wording.gain_phrase(gain), replace(sound, samples=gain * sound.samples)
    if sound.channels > 1:
        for mix in ("first", "last", "mean"):
            yield wording.MIXES[mix], replace(sound, samples=mixed(sound.samples, mix)[:, None])
