"""A step's exact results, and the bounds that its noisy reruns give them."""

import numpy as np

from interop.arrays import Array, Tensors
from interop.models.measuring.passes import Passes
from interop.numerics.kinks import NearUnits
from interop.numerics.measured import LEAST_ROUNDINGS, Spread, Summation, margin
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.optimizers.chain import Slices

RERUNS, MORE_RERUNS = 3, 12

_KINK_MARGIN = 3.0


class Reruns:
    def __init__(
        self, passes: Passes, packing: Packing, measured: list[str], fetches: list[str]
    ) -> None:
        self.passes, self.packing, self.measured, self.fetches = passes, packing, measured, fetches
        self.exact: Tensors = {}
        self.summation: Summation = "in blocks"
        self.own_sides: Tensors = {}
        """The tensors that decide kinks, in float64. `sides` are those in force."""
        self.sides = self._noisy_sides = self.own_sides
        self.slack: Spread | None = None
        """How far the results move when units near a kink cross it."""
        self.if_woken: Array | float = 0.0
        """What a dead unit near its kink could add to the gradient's elements that are zero."""
        self._spread = Spread({})

    @property
    def count(self) -> int:
        return self._spread.count

    def run(self, sides: Tensors) -> Tensors:
        return self.passes.run(self.fetches, sides)

    def measure(self, sides: Tensors, summation: Summation, reruns: int = RERUNS) -> None:
        """Noise is kept from crossing kinks, which would swamp it: `sides` decides them."""
        if sides is not self.sides or summation != self.summation or not self.count:
            self.sides, self.summation = sides, summation
            self._spread = self._from_exact()
        fed = self.passes.shared(sides)
        for seed in range(self.count, reruns):
            rerun = self.passes.run(self.fetches, fed, seed, summation)
            self._spread.add(rerun)
            if seed == 0:
                self._noisy_sides = {it: rerun[it] for it in sides}

    def cross(self, sides: Tensors) -> None:
        """Put other sides in force, and keep the noise that is measured so far."""
        self.exact, self.sides = self.run(sides), sides
        self._spread.move_to({it: self.exact[it] for it in self.measured})

    def near_units(self) -> NearUnits:
        def noise(name: str) -> Array:
            own = {name: self.own_sides[name]}
            return Spread(own, [self._noisy_sides], self.passes.channels).even_deviation(name)

        return NearUnits(self.passes.kinks, self.own_sides, noise)

    def allow_for(self, units: NearUnits, pairs: int = 2) -> None:
        slack = self._from_exact()
        for sides in units.samples(pairs):
            slack.add(self.run(sides))
        self.slack = slack if slack.count else None

    def error(self, tensor: str, *, even: bool = False, held_in: Precision | None = None) -> Array:
        """`held_in` is the tensor's own precision, if that is not the port's."""
        value, spread, precision = self.exact[tensor], self._spread, self.passes.precision
        if not spread.count:
            return np.zeros(value.shape)
        # A running sum's error depends on where it has been, which no one element shows.
        deviation = spread.deviation if self.summation == "in blocks" else spread.pooled_deviation
        error = margin(precision) * (spread.even_deviation if even else deviation)(tensor)
        held_in = held_in or precision
        error += max(LEAST_ROUNDINGS * ROUNDING, 2 * held_in.rounding) * np.abs(value)
        error += FLOOR if held_in is FLOAT32 else max(FLOOR, 4 * held_in.smallest)
        if self.slack is not None:
            error += _KINK_MARGIN * self.slack.pooled_deviation(tensor)
        return error

    def packed(self, parts: Tensors) -> Array:
        """[1, columns] from an array for each gradient's tensor. Rows of one id add up."""
        packed, trace = np.zeros((1, self.packing.size)), self.passes.trace
        views = self.packing.unpack(packed)
        for name, tensor in trace.gradients.items():
            if name in trace.ids:
                np.add.at(views[name][0], self.exact[trace.ids[name]], parts[tensor])
            else:
                views[name][0] = parts[tensor]
        return packed

    def gradient(self) -> tuple[Bounded, dict[str, Slices]]:
        trace, exact = self.passes.trace, self.exact
        errors = {it: self.error(it) for it in trace.gradients.values()}
        slices = {
            name: Slices(exact[ids], Bounded(exact[tensor], errors[tensor]))
            for name, ids in trace.ids.items()
            for tensor in [trace.gradients[name]]
        }
        return Bounded(self.packed(exact), self.packed(errors) + (FLOOR + self.if_woken)), slices

    def _from_exact(self) -> Spread:
        return Spread({it: self.exact[it] for it in self.measured}, (), self.passes.channels)
