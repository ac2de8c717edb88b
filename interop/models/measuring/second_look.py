"""Before a gradient fails: finds which sides of kinks the port took, and how it sums."""

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.models.measuring.reruns import MORE_RERUNS, RERUNS, Reruns
from interop.models.protocol import Gap
from interop.numerics.kinks import SLIGHT, Search
from interop.numerics.measured import is_isolated, is_proportional
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import Bounded

_BEYOND_KINKS = 30.0
_BY_CHANCE = 2.0
"""Among millions of elements, a dozen reruns underrate some one's noise by this much."""
_HOPELESS = 3000.0
"""No way of summing widens a bound by more than this."""
_MANY_WEIGHTS, _RERUNS_FOR_MANY = 500_000, (6, 9, MORE_RERUNS)
"""Among so many, three reruns leave a few bounds too tight, and the search would chase those."""


class SecondLook:
    def __init__(self, reruns: Reruns, weights: Tensors, gap: Gap) -> None:
        """`weights` are each [1, ...]."""
        self._reruns, self._weights, self._gap = reruns, weights, gap

    def worst(self) -> float:
        return float(self._shares().max())

    def _slightest_excess(self) -> float:
        """`worst`, of the failing tensor that is nearest its bound. Zero if none fails."""
        shares = self._reruns.packing.largest(self._shares())
        return float(min(shares[shares > 1], default=0))

    def _shares(self) -> Array:
        value, error = self._reruns.gradient()[0].at(0)
        return np.nan_to_num(np.abs(self._gap(value) / error), nan=np.inf)

    def settle(self, single: Tensors) -> bool:
        """False if the port seems to have crossed kinks that cannot be singled out.

        `single` are the gradients and the tensors that decide kinks, as float32 has them here.
        """
        reruns = self._reruns
        if reruns.passes.precision is not FLOAT32:
            self._settle_in_lower_precision(single)
            return True
        exact, search = reruns.exact, None
        many = reruns.packing.size > _MANY_WEIGHTS
        before, *after = _RERUNS_FOR_MANY if many else (RERUNS, MORE_RERUNS)
        for summation in dict.fromkeys([reruns.summation, "one by one"]):
            if summation != reruns.summation:
                if not self._looks_like_rounding(single):
                    return True
                reruns.exact = exact
                reruns.measure(reruns.own_sides, summation)
            reruns.measure(reruns.sides, summation, before)
            search = self._search(single, search)
            for count in after:
                if reruns.slack is None and self.worst() > 1:
                    reruns.measure(reruns.sides, summation, count)
            if reruns.slack is None and 1 < self.worst() < _BY_CHANCE:
                reruns.measure(reruns.sides, summation, 4 * MORE_RERUNS)
            # A plain loop may also put a unit across its kink, which moves some tensors far more.
            excess = self._slightest_excess() if summation == "in blocks" else self.worst()
            if not 1 < excess < _HOPELESS:
                return True
            reruns.slack = None
        gradients, channels = reruns.passes.trace.gradients, reruns.passes.channels
        axes = {name: channels.get(tensor, -1) for name, tensor in gradients.items()}
        if (
            search
            and not search.done
            and search.looks_like_kinks(reruns.packed(reruns.exact)[0], axes)
        ):
            reruns.allow_for(search.units)
            return False
        return True

    def _settle_in_lower_precision(self, single: Tensors) -> None:
        """Too many units are near a kink to single them out."""
        reruns = self._reruns
        for summation in dict.fromkeys([reruns.summation, "one by one"]):
            if summation != reruns.summation and not self._looks_like_rounding(single):
                return
            reruns.measure(reruns.sides, summation, MORE_RERUNS)
            if 1 < self.worst() < _BY_CHANCE:
                reruns.measure(reruns.sides, summation, 4 * MORE_RERUNS)
            if self.worst() > 1 and reruns.slack is None:
                reruns.allow_for(reruns.near_units(), 6)
            # Beside the rounding of half precision, the way of a sum in float32 hardly matters.
            if self.worst() <= 1 or reruns.passes.precision.is_half:
                return

    def _allow_for_dead_units(self, search: Search, value: Array, first_gap: Bounded) -> None:
        """A ReLU that is zero in every rerun may be just above zero in the port.

        What it then adds is far below its tensor's noise. Elements that no slight move of the
        weights wakes, such as an unused embedding's, must stay zero.
        """
        reruns, gap = self._reruns, np.abs(first_gap.value)
        if (stray := (value == 0) & (first_gap.error < gap) & (gap <= search.bound)).any():
            direction = np.random.default_rng(0).standard_normal(len(value))
            moved = (reruns.run(self._moved_weights(way)) for way in (direction, -direction))
            woken = np.any([reruns.packed(rerun)[0] for rerun in moved], 0)
            reruns.if_woken = reruns.if_woken + search.bound * (stray & woken)

    def _looks_like_rounding(self, single: Tensors) -> bool:
        """After an outlier, a loop's error may stand out too. The model's own then has it."""
        reruns = self._reruns
        value, error = reruns.gradient()[0].at(0)
        shares = np.nan_to_num(self._gap(value) / error)
        from_own = np.abs(self._gap(reruns.packed(single)[0]) / error)
        for tensor in reruns.packing.columns.values():
            sizes = np.abs(shares[tensor])
            if ((sizes > 1) & ~(from_own[tensor] <= 1)).any() and (
                is_isolated(sizes) or is_proportional(shares[tensor], value[tensor] / error[tensor])
            ):
                return False
        return True

    def _search(self, single: Tensors, earlier: Search | None) -> Search | None:
        """Cross the units that the port did. Leaves a slack if none could explain its gradient."""
        reruns = self._reruns
        units = reruns.near_units(single)
        if self.worst() <= 1 or not (len(units) or units.tie_sides()):
            return None

        def gap_with(sides: Tensors) -> Array:
            return self._gap(reruns.packed(reruns.run(sides))[0])

        value, bound = reruns.gradient()[0].at(0)
        first = Bounded(self._gap(value), bound)
        search = Search(units, reruns.packing, first, gap_with, self._moved_along)
        self._allow_for_dead_units(search, value, first)
        # A port on the framework's own kernels takes the sides that float32 takes here.
        if (likely := units.on_other_side(earlier.crossed() if earlier else single)).any():
            search.attempt(likely)
        if not search.done and self._take_the_ties_of(single, search.bound):
            return None
        if not search.done:
            reruns.allow_for(units)
            if self.worst() > _BEYOND_KINKS:
                return None
            reruns.slack = None
            search.run()
        if search.chosen.any() or search.tie:
            reruns.cross(search.crossed())
            if self.worst() > SLIGHT:  # What a dead unit kept at zero has had no noise so far.
                reruns.measure(search.crossed(), reruns.summation)
        return search

    def _take_the_ties_of(self, single: Tensors, bound: Array) -> bool:
        """If they explain the gradient. Rivals that float32 makes equal share a maximum's, as no
        crossing does."""
        reruns = self._reruns
        if not any(kink.rivals for kink in reruns.passes.kinks.values()):
            return False
        sides = {name: single[name].astype(own.dtype) for name, own in reruns.own_sides.items()}
        results = reruns.run(sides)
        if not (np.abs(self._gap(reruns.packed(results)[0])) <= SLIGHT * bound).all():
            return False
        reruns.exact = results
        reruns.measure(sides, reruns.summation)
        return True

    def _moved_along(self, direction: Array) -> Tensors:
        """The tensors that decide kinks, after a slight move of the weights."""
        passes = self._reruns.passes
        return passes.run(list(passes.kinks), self._moved_weights(direction))

    def _moved_weights(self, direction: Array) -> Tensors:
        passes, packing = self._reruns.passes, self._reruns.packing
        size = np.sqrt(sum((self._weights[name] ** 2).sum() for name in packing.trained))
        moves = packing.unpack(1e-5 * size / np.linalg.norm(direction) * direction[np.newaxis])
        trained = passes.trace.gradients.keys() & passes.trace.weights.keys()
        return {
            passes.trace.weights[name]: (self._weights[name] + moves[name])[0] for name in trained
        }
