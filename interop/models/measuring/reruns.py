"""A step's exact results, and the bounds that its noisy reruns give them."""

from functools import reduce

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.models.measuring.passes import Passes
from interop.numerics.arithmetic import Arithmetic, Functions, Summation
from interop.numerics.extremes import farther
from interop.numerics.kinks import NearUnits
from interop.numerics.measured import Spread, distances, margin, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.packing import Packing
from interop.numerics.precision import Precision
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
        self.functions: Functions = "approximated"
        self.own_sides: Tensors = {}
        """The tensors that decide kinks, in float64. `sides` are those in force."""
        self.sides = self._noisy_sides = self.own_sides
        self.slack: dict[str, Spread] | None = None
        """How far the results move when units near a kink cross it."""
        self.if_woken: Array | float = 0.0
        """What a dead unit near its kink could add to the gradient's elements that are zero."""
        self.spreads: dict[str, Spread] = {}
        self.count = 0
        self._farthest: Tensors = {}
        """How far any extreme rerun has landed."""

    @property
    def arithmetic(self) -> Arithmetic:
        return Arithmetic(self.passes.precision, self.functions, self.summation)

    def run(self, sides: Tensors) -> Tensors:
        return self.passes.run(self.fetches, sides)

    def measure(self, sides: Tensors, summation: Summation, reruns: int = RERUNS) -> None:
        """Noise is kept from crossing kinks, which would swamp it: `sides` decides them."""
        if sides is not self.sides or summation != self.summation or not self.count:
            self.sides, self.summation = sides, summation
            self.spreads, self.count = self._from_exact(), 0
        fed = self.passes.shared(sides)
        while self.count < reruns:
            rerun = self.passes.run(self.fetches, fed, Noise(self.count, self.arithmetic))
            for name, spread in self.spreads.items():
                spread.add(rerun[name])
            if self.count == 0:
                self._noisy_sides = {name: rerun[name] for name in sides}
            self.count += 1

    def add_extreme(self, noise: Noise, *, holds_kinks: bool) -> None:
        """It may always cross the kinks at which values jump."""
        kinks, fed = self.passes.kinks, {}
        if holds_kinks:
            fed = {name: side for name, side in self.sides.items() if not kinks[name].jumps}
        rerun = self.passes.run(self.fetches, fed, noise)
        for name in self.measured:
            reached = distances(rerun[name], self.exact[name])
            so_far = self._farthest.get(name, np.zeros(()))
            usual = self.error(name) if noise.to_nearest else so_far
            self._farthest[name] = farther(so_far, reached, usual, noise)

    def cross(self, sides: Tensors) -> None:
        """Put other sides in force, and keep the noise that is measured so far."""
        self.exact, self.sides = self.run(sides), sides
        for name, spread in self.spreads.items():
            spread.exact = self.exact[name]

    def near_units(self, *in_float32: Tensors) -> NearUnits:
        """Within the noise of a rerun, or within what a real pass in float32 has lost."""

        def noise(name: str) -> Array:
            exact, axis = self.own_sides[name], self.passes.channels.get(name, -1)
            spreads = (Spread(exact, [run[name]], axis) for run in (self._noisy_sides, *in_float32))
            return reduce(np.maximum, (spread.typical_deviation() for spread in spreads))

        return NearUnits(self.passes.kinks, self.own_sides, noise)

    def allow_for(self, units: NearUnits, pairs: int = 2) -> None:
        self.slack = None
        for sides in units.samples(pairs):
            self.slack, crossed = self.slack or self._from_exact(), self.run(sides)
            for name, spread in self.slack.items():
                spread.add(crossed[name])

    def error(self, tensor: str, *, held_in: Precision | None = None) -> Array:
        """`held_in` is the tensor's own precision, if that is not the port's."""
        value, precision = self.exact[tensor], self.passes.precision
        if not self.count:
            return np.zeros(value.shape)
        error = margin(precision) * self.spreads[tensor].deviation()
        if self.slack is not None:
            error += _KINK_MARGIN * self.slack[tensor].deviation()
        if tensor in self._farthest:
            error = np.maximum(error, self._farthest[tensor])
        return error + own_rounding(value, held_in or precision)

    def packed(self, parts: Tensors) -> Array:
        """[1, columns] from an array for each gradient's tensor. Rows of one id add up.

        They do so one by one in their own type, as a port's do.
        """
        packed, trace = np.zeros((1, self.packing.size)), self.passes.trace
        views = self.packing.unpack(packed)
        for name, tensor in trace.gradients.items():
            if name in trace.ids:
                table = np.zeros(self.packing.shapes[name], parts[tensor].dtype)
                np.add.at(table, self.exact[trace.ids[name]], parts[tensor])
                views[name][0] = table
            else:
                views[name][0] = parts[tensor]
        return packed

    def gradient(self) -> tuple[Bounded, dict[str, Slices]]:
        trace, exact = self.passes.trace, self.exact
        errors = {tensor: self.error(tensor) for tensor in trace.gradients.values()}
        slices = {
            name: Slices(exact[ids], Bounded(exact[tensor], errors[tensor]))
            for name, ids in trace.ids.items()
            for tensor in [trace.gradients[name]]
        }
        if self.summation == "one by one":
            # Rows of one id may be equal, as padding's are, and then all round one way.
            for name, (ids, rows) in slices.items():
                repeats = np.bincount(ids.ravel())[ids.ravel()]
                lost = ROUNDING / 2 * (repeats * np.abs(rows.value).T).T
                errors[trace.gradients[name]] = rows.error + lost
        return Bounded(self.packed(exact), self.packed(errors) + (FLOOR + self.if_woken)), slices

    def _from_exact(self) -> dict[str, Spread]:
        channels = self.passes.channels
        return {
            name: Spread(self.exact[name], (), channels.get(name, -1)) for name in self.measured
        }
