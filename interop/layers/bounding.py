"""Measures how far rounding may move one tensor, by rerunning the reference with noise."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.extremes import Extremes, count_outside, farther
from interop.numerics.measured import NEAR_THE_BOUND, Spread, distances, margin, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT16, FLOAT32, Precision

_RERUNS = (2, 3, 6, 12)
LARGE = 4096
"""In a tensor this large, the elements of one rerun tell enough about each other."""
_BY_CHANCE = 1e-3
"""The share of a right tensor that too few reruns may leave out of bounds."""
_FEW = 0.02
"""The share of a tensor that may lie on the steep part of a function that is flat elsewhere."""
_STEEP = 0.25
"""A score that is off by this moves its weight by a quarter, which is no longer a small error."""
_NAN_AS_AN_INTEGER = (-(2.0**31), -(2.0**63))


class Trial:
    """One record against the reference's value, with the reruns made so far."""

    def __init__(
        self, evaluator: Evaluator, tensor: str, actual: Array, precision: Precision
    ) -> None:
        self.evaluator, self.tensor, self.precision = evaluator, tensor, precision
        computed = np.atleast_1d(evaluator.computed(tensor))
        self.is_output = tensor in evaluator.graph.outputs.values()
        self.is_integer = computed.dtype.kind in "biu"
        self.value = value = computed.astype(np.float64, copy=False)
        self.actual = actual = actual.reshape(value.shape)
        self.axis = evaluator.graph.channel_axis(value.ndim)
        self.errors = distances(actual, value)
        if self.errors.max(initial=0) == np.inf:
            # No number of the port's precision is nearer to such a value than infinity is.
            self.errors[(np.abs(value) > precision.largest) & (actual == value * np.inf)] = 0
        self.least = self._least_bound()
        self.profile, self._spread = Arithmetic(precision), Spread(value)
        self.first_rerun: Array | None = None
        self.numbers_in_a_rerun = 0

    def _least_bound(self) -> Array:
        value, precision = self.value, self.precision
        if self.is_integer:
            return np.full(value.shape, 0.5)
        if precision.is_half and _are_small_integers(value, precision):
            precision = FLOAT32  # Half precision holds each of them exactly.
        return own_rounding(value, precision)

    def may_jump(self, bound: Array) -> bool:
        """Whether a rounding can move a result by far more than itself, as across an argmax.

        A sigmoid or a ReLU6 is such a step too, where its input is large and has few bits.
        """
        if self.precision is FLOAT16 or self.has_edges:
            return True
        if self.precision is FLOAT32:
            return False
        return count_outside(self.errors, bound) <= _FEW * bound.size or self.has_a_steep_softmax

    @cached_property
    def has_edges(self) -> bool:
        return any(node.jumps for node in self.evaluator.span(self.tensor).nodes)

    @cached_property
    def has_a_steep_softmax(self) -> bool:
        """Whether a rounding of its scores may give the weight to another, as in an argmax."""
        nodes = self.evaluator.span(self.tensor).nodes
        scores = (self.evaluator.value(node.inputs[0]) for node in nodes if node.form == "softmax")
        winners = (own.max(-1) for own in scores if own.size and own.ndim)
        steep = _STEEP * 2.0**self.precision.factor_bits
        return any((np.isfinite(own) & (np.abs(own) > steep)).any() for own in winners)

    def is_off_by(self, share: float) -> bool:
        """Of its size, as a whole."""
        return bool(np.linalg.norm(self.errors) > share * np.linalg.norm(self.value))

    def is_within(self, bound: Array) -> bool:
        return bool((self.errors <= bound).all())

    def is_excused(self, narrow: Array, wide: Array) -> bool:
        """Whether some element is within the wide bound only."""
        return bool(((self.errors > narrow) & (self.errors <= wide)).any())

    def share(self, bound: Array) -> float:
        """For errors that are within it. An integer is either right or across an edge."""
        shares = self.errors / (np.inf if self.is_integer or self.is_levels else bound)
        return float(np.fmax.reduce(shares, axis=None, initial=0))

    def is_hopeless(self, bound: Array) -> bool:
        return self._spread.is_hopeless(self.errors, bound)

    def take_up(self, profile: Arithmetic) -> None:
        """One that changes nothing here is passed over, and the reruns so far are kept."""
        first = self.rerun(Noise(0, profile))
        if self.first_rerun is None or distances(first, self.first_rerun).any():
            self.profile, self.first_rerun = profile, first
            self._spread = Spread(self.value, [first], self.axis)

    def measure(self, *, is_last: bool) -> Array:
        """The bound, from the fewest reruns that show it to hold or not to. The last holds well."""
        spread, held = self._spread, list[Array]()
        for count in (1, *_RERUNS) if self.value.size >= LARGE else _RERUNS:
            while spread.count < count:
                spread.add(self.rerun(Noise(spread.count, self.profile)))
            if spread.count > count:
                continue
            bound = self._bound()
            if outside := count_outside(self.errors, bound):
                too_many = outside > 3 + _BY_CHANCE * bound.size
                if not held and ((too_many and not is_last) or self.is_hopeless(bound)):
                    break
            else:
                held.append(bound)
                if self.share(bound) <= NEAR_THE_BOUND or not is_last:
                    break
        return min(held, key=self.share) if held else bound

    def _bound(self) -> Array:
        spread = self._spread
        if self.is_integer or self.is_levels:  # No rerun has gone further than this.
            return np.sqrt(spread.squares) + self.least
        bound = spread.deviation()
        bound *= margin(self.precision)
        bound += self.least
        return bound

    @property
    def is_levels(self) -> bool:
        """Whether it is floats that were rounded to whole numbers, and so have no other noise."""
        if not self.has_edges:
            return False
        return all(_are_small_integers(own, FLOAT32) for own in (self.value, self._spread.squares))

    def with_extremes(
        self, usual: Array, profile: Arithmetic, gives_up_early: bool = False
    ) -> Array:
        bound, outside = usual, count_outside(self.errors, usual)
        extremes = Extremes(profile, outside, self.numbers_in_a_rerun, thorough=not gives_up_early)
        for noise in extremes:
            reached = distances(self.rerun(noise), self.value)
            if profile.overflows and np.isinf(reached).any():
                # Which sums overflow depends on their order. But that explains no finite number.
                reached[np.isinf(reached)] = 0
                reached[~np.isfinite(self.actual)] = np.inf
            bound = farther(bound, reached + self.least, usual, noise)
            extremes.outside = count_outside(self.errors, bound)
            if gives_up_early and noise.seed >= 3 and extremes.outside > bound.size / 4:
                break
        return bound

    def overflows(self) -> bool:
        """Whether float16's range changes a rerun."""
        if self.precision is not FLOAT16:
            return False
        profiles = (replace(self.profile, mixed=False, overflows=flag) for flag in (False, True))
        within, beyond = (self.rerun(Noise(0, profile, extreme=True)) for profile in profiles)
        return bool(distances(within, beyond).any())

    def has_met_an_overflow(self) -> bool:
        """In a record before it, or in itself where the reference overflows too."""
        if self.precision is not FLOAT16:
            return False
        earlier = list(map(self.evaluator.value, self.evaluator.span(self.tensor).pins))
        if any(map(_has_overflowed, earlier)):
            return True
        # A kernel may multiply a −inf by a weight of zero, where another leaves the term out.
        has_infinity = any(np.isinf(values).any() for values in earlier)
        return _has_overflowed(self.actual) and (has_infinity or self.overflows())

    def rerun(self, noise: Noise) -> Array:
        before = self.evaluator.work
        rerun = self.evaluator.computed(self.tensor, noise)
        self.numbers_in_a_rerun = self.evaluator.work - before
        if rerun.size != self.value.size:  # It keeps the elements that pass some threshold.
            return self.value
        return rerun.reshape(self.value.shape)


def _are_small_integers(values: Array, precision: Precision) -> bool:
    limit = 2.0 ** (precision.fraction_bits + 1)
    return bool(np.abs(values).max(initial=0) <= limit and (values == np.rint(values)).all())


def _has_overflowed(values: Array) -> bool:
    """Kernels differ in what they make of +inf and NaN. Only a mask's −inf has one meaning."""
    return not (values < np.inf).all() or bool(np.isin(values, _NAN_AS_AN_INTEGER).any())
