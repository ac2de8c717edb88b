"""Judges one sound: by the reference's recipe where that describes it, and otherwise by reruns."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Mismatch
from interop.numerics.coverage import CEILING, Coverage
from interop.numerics.precision import Precision
from interop.pipeline.rows import Row
from interop.pipeline.sounds import layout
from interop.pipeline.sounds.comparison import OFF_BY_ONE, Comparison, Example
from interop.pipeline.sounds.jitter import Reruns
from interop.pipeline.sounds.reference import Reference
from interop.pipeline.sounds.replay import Arithmetic, Interval, has_other_filter
from interop.pipeline.sounds.sound import read_sound


@dataclass(frozen=True, eq=False, kw_only=True)
class Measure:
    agrees: bool
    comparison: Comparison | None = None
    """In the reference's layout. None if the shapes differ, or if no bound could be made."""
    needs_other_decoder: bool = False
    lacks_bound: bool = False


class Pair:
    """What both sides made of one sound, without axes of 1."""

    def __init__(self, row: Row, reference: Reference, precision: Precision) -> None:
        self.row, self.reference, self.precision = row, reference, precision
        self.sound = read_sound(Path(row.source))
        self.expected = np.squeeze(row.expected[reference.name]).astype(float)
        self.masks: Tensors = {
            name: values
            for name, values in row.actual.items()
            if layout.is_mask(row.expected[name])
        }
        actual = np.squeeze(row.actual[reference.name]).astype(float)
        self.actual = layout.with_reference_padding(actual, self.expected, self.masks)
        self.described = reference.describe(self.sound, self.expected)
        """The reference's side, if its recipe gives that."""

    @property
    def is_native(self) -> bool:
        """Whether it is at the rate that the reference works at, as far as that is known."""
        recipe = self.reference.recipe
        return recipe is None or recipe.rate in (None, self.sound.rate)

    @cached_property
    def reruns(self) -> Reruns:
        alone = np.squeeze(self.reference.preprocess.alone(self.row.source)[self.reference.name])
        return Reruns(self.reference, self.sound, alone)

    @cached_property
    def measure(self) -> Measure:
        first = None
        for view in layout.true_views(self.actual, self.expected):
            measure = self._by_recipe(view) or self._by_reruns(view)
            if measure.agrees:
                return measure
            first = first or measure
        return first or Measure(agrees=False)

    def mismatch(self) -> Mismatch | None:
        comparison = self.measure.comparison
        if comparison is None:
            return None
        parts = comparison.shares, self.expected, comparison.actual, comparison.limits
        shape = self.row.expected[self.reference.name].shape
        return Mismatch.at_worst(*(part.reshape(shape) for part in parts))

    def coverage(self) -> Coverage:
        """How many values would have shown a 5% error, and of how many, padding apart."""
        comparison = self.measure.comparison
        if comparison is None:  # The port has another shape. The bound is still the reference's.
            own = self._by_recipe(self.expected) or self._by_reruns(self.expected)
            comparison = own.comparison
        if comparison is None or self.sound.is_silent or self.expected.size < 2:
            return Coverage()
        expected, low, high = (
            self.reference.by_time(part) for part in (self.expected, *comparison.interval[1:])
        )
        heard = layout.heard_length(expected)
        expected, low, high = expected[:heard], low[:heard], high[:heard]
        is_covered = np.maximum(high - expected, expected - low) < CEILING * np.abs(expected)
        compared, covered = int(np.count_nonzero(expected)), int(np.count_nonzero(is_covered))
        return Coverage(compared=compared, covered=covered)

    def _by_recipe(self, actual: Array) -> Measure | None:
        described, recipe = self.described, self.reference.recipe
        if described is None or recipe is None or has_other_filter(recipe, self.sound):
            return None
        by_time = self.reference.by_time
        port = Example(described.sound, by_time(actual), self.precision)
        found = port.arithmetic_of(recipe)
        if found is None:
            comparison = port.compared(recipe, Arithmetic(self.precision, is_rough=True))
            if comparison.holds:  # A small fault fits far better than rough arithmetic.
                comparison = port.compared(recipe, Arithmetic(self.precision))
        else:
            comparison = found[1]
        return Measure(
            agrees=found is not None,
            comparison=Comparison(Interval(*map(by_time, comparison.interval)), actual),
            needs_other_decoder=found is not None and found[0].has_other_decoder,
        )

    def _by_reruns(self, actual: Array) -> Measure:
        for has_other_decoder in (False, True) if self.sound.is_lossy else (False,):
            arithmetic = Arithmetic(self.precision, True, has_other_decoder=has_other_decoder)
            limits = self.reruns.limits(self.expected, arithmetic)
            if limits is None:
                agrees = np.array_equal(actual, self.expected, equal_nan=True)
                return Measure(agrees=agrees, lacks_bound=not agrees)
            comparison = Comparison(Interval.around(self.expected, limits), actual)
            if comparison.holds:
                agrees = not self._is_off_by_one(comparison)
                return Measure(
                    agrees=agrees, comparison=comparison, needs_other_decoder=has_other_decoder
                )
        return Measure(agrees=False, comparison=comparison)

    def _is_off_by_one(self, comparison: Comparison) -> bool:
        if not (comparison.share and self.reruns.as_floats):
            return False
        louder = replace(self.sound, samples=OFF_BY_ONE * self.sound.samples)
        values = self.reference(louder, as_floats=True)
        if values is None or values.shape != self.expected.shape:
            return False
        return comparison.leads_to(values)
