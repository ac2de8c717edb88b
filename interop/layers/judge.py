"""Compares one recorded tensor with the reference's, within a bound that is measured for it.

The arithmetic profiles are tried from the strictest on, each with as few reruns as will do.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import ErrorMap, Mismatch
from interop.graph.evaluator import Evaluator
from interop.layers.error_map import error_map
from interop.layers.responses import responses
from interop.numerics.arithmetic import Arithmetic, layer_profiles
from interop.numerics.common_factor import narrowed_bound
from interop.numerics.coverage import (
    CEILING,
    MASKED,
    Coverage,
    coverage,
    exact_coverage,
    is_chaotic,
)
from interop.numerics.extremes import Extremes, count_outside, farther
from interop.numerics.joint import JointTests
from interop.numerics.measured import NEAR_THE_BOUND, Spread, distances, margin, own_rounding
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32, Precision
from interop.numerics.rounding import Bounded
from interop.ops.recurrence import Gates

_RERUNS = (2, 3, 6, 12)
_LARGE = 4096
"""In a tensor this large, the elements of one rerun tell enough about each other."""
_BY_CHANCE = 1e-3
"""The share of a right tensor that too few reruns may leave out of bounds."""
_FEW = 0.02
"""The share of a tensor that may lie on the steep part of a function that is flat elsewhere."""
_LANDING = 1e-3
"""A rerun has made the port's own jump if it misses by less than this share of it."""
_NAN_AS_AN_INTEGER = (-(2.0**31), -(2.0**63))


@dataclass(frozen=True, eq=False)
class Judgement:
    share: float
    """The largest error, as a share of its bound."""
    exact: bool
    """Whether no element has any error at all."""
    coverage: Coverage
    resolution: float
    bound: float
    """The median one, of the elements that are neither zero nor masked."""
    arithmetic: Arithmetic
    """The profile that it passes in, or else the widest."""
    mismatch: Mismatch | None = None
    error_map: ErrorMap | None = None
    limits: Array | None = None
    """Each element's bound, for one of the model's outputs."""

    @property
    def passes(self) -> bool:
        return self.share <= 1

    @property
    def is_sharp(self) -> bool:
        """Whether enough was seen for a pass to count."""
        return self.coverage.is_enough(self.arithmetic.precision) and not self.arithmetic.overflows


def judge(
    evaluator: Evaluator,
    tensor: str,
    actual: Array,
    precision: Precision,
    *,
    gives_up_early: bool = False,
) -> Judgement:
    """With `gives_up_early`, errors that the first extreme reruns do not reach fail at once."""
    trial = _Trial(evaluator, tensor, actual, precision)
    profiles = layer_profiles(precision, has_gates=_has_gates(evaluator, tensor))
    # What only moves or chooses numbers, or rounds them once, needs no rerun.
    if (trial.errors <= trial.least / 2).all():
        return trial.judgement(trial.least, profiles[0])
    found = None
    for profile in profiles:
        trial.take_up(profile)
        bound = trial.measure(is_last=profile is profiles[-1])
        if trial.is_within(bound):
            found = found or trial.within(bound)
            if found.passes:
                found = replace(found, share=min(found.share, trial.share(bound)))
            if not found.passes or found.share <= NEAR_THE_BOUND:
                break
    return found or _beyond_the_usual_bound(trial, bound, gives_up_early)


def _beyond_the_usual_bound(trial: "_Trial", bound: Array, gives_up_early: bool) -> Judgement:
    """An edge, chaos or an overflow may still explain it."""
    overflowing, wider = replace(trial.profile, mixed=False, overflows=True), bound
    if trial.has_met_an_overflow():
        return trial.judgement(np.full(bound.shape, np.inf), overflowing)
    if trial.may_jump(bound) or not trial.is_hopeless(bound):
        wider = trial.with_extremes(bound, trial.profile, gives_up_early)
        if trial.is_within(wider):
            found = trial.within(wider, jumping=trial.errors > bound)
            # Either side of an edge is right, so what has crossed one has used up nothing.
            uncrossed = trial.share(np.where(trial.errors <= bound, wider, np.inf))
            return replace(found, share=uncrossed) if found.passes else found
        if is_chaotic(Bounded(trial.value, wider), trial.errors):
            unseen = Coverage(compared=wider.size, telling=wider.size)
            widest = np.full(wider.shape, wider.max())
            return replace(trial.judgement(widest, trial.profile), coverage=unseen)
    if not np.isfinite(trial.errors).all() or trial.overflows():
        wider = trial.with_extremes(wider, overflowing)
        if trial.is_within(wider):
            return trial.judgement(wider, overflowing)
    return trial.judgement(bound, trial.profile)


class _Trial:
    def __init__(
        self, evaluator: Evaluator, tensor: str, actual: Array, precision: Precision
    ) -> None:
        self._evaluator, self._tensor, self._precision = evaluator, tensor, precision
        computed = np.atleast_1d(evaluator.computed(tensor))
        self._is_integer = computed.dtype.kind in "biu"
        self.value = value = computed.astype(np.float64, copy=False)
        self._actual = actual = actual.reshape(value.shape)
        self._axis = evaluator.graph.channel_axis(value.ndim)
        self.errors = distances(actual, value)
        if self.errors.max(initial=0) == np.inf:
            # No number of the port's precision is nearer to such a value than infinity is.
            self.errors[(np.abs(value) > precision.largest) & (actual == value * np.inf)] = 0
        self.least = self._least_bound()
        self.profile, self._spread = Arithmetic(precision), Spread(value)
        self._first_rerun: Array | None = None
        self._numbers_in_a_rerun = 0

    def _least_bound(self) -> Array:
        value, precision = self.value, self._precision
        if self._is_integer:
            return np.full(value.shape, 0.5)
        if precision.is_half and _are_small_integers(value, precision):
            precision = FLOAT32  # Half precision holds each of them exactly.
        return own_rounding(value, precision)

    def may_jump(self, bound: Array) -> bool:
        """Whether a rounding can move a result by far more than itself, as across an argmax.

        A sigmoid or a ReLU6 is such a step too, where its input is large and has few bits.
        """
        if self._precision is FLOAT16 or self._has_edges:
            return True
        are_few = count_outside(self.errors, bound) <= _FEW * bound.size
        return are_few and self._precision is not FLOAT32

    @cached_property
    def _has_edges(self) -> bool:
        return any(node.jumps for node in self._evaluator.span(self._tensor).nodes)

    def is_within(self, bound: Array) -> bool:
        return bool((self.errors <= bound).all())

    def share(self, bound: Array) -> float:
        """For errors that are within it. An integer is either right or across an edge."""
        shares = self.errors / (np.inf if self._is_integer else bound)
        return float(np.fmax.reduce(shares, axis=None, initial=0))

    def is_hopeless(self, bound: Array) -> bool:
        return self._spread.is_hopeless(self.errors, bound)

    def take_up(self, profile: Arithmetic) -> None:
        """One that changes nothing here is passed over, and the reruns so far are kept."""
        first = self._rerun(Noise(0, profile))
        if self._first_rerun is None or distances(first, self._first_rerun).any():
            self.profile, self._first_rerun = profile, first
            self._spread = Spread(self.value, [first], self._axis)

    def measure(self, *, is_last: bool) -> Array:
        """The bound, from the fewest reruns that show it to hold or not to. The last holds well."""
        spread, held = self._spread, list[Array]()
        for count in (1, *_RERUNS) if self.value.size >= _LARGE else _RERUNS:
            while spread.count < count:
                spread.add(self._rerun(Noise(spread.count, self.profile)))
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
        if self._is_integer:  # No rerun has gone further than this.
            return np.sqrt(spread.squares) + self.least
        bound = spread.deviation()
        bound *= margin(self._precision)
        bound += self.least
        return bound

    def with_extremes(
        self, usual: Array, profile: Arithmetic, gives_up_early: bool = False
    ) -> Array:
        bound, outside = usual, count_outside(self.errors, usual)
        extremes = Extremes(profile, outside, self._numbers_in_a_rerun, thorough=not gives_up_early)
        for noise in extremes:
            reached = distances(self._rerun(noise), self.value)
            if profile.overflows and np.isinf(reached).any():
                # Which sums overflow depends on their order. But that explains no finite number.
                reached[np.isinf(reached)] = 0
                reached[~np.isfinite(self._actual)] = np.inf
            bound = farther(bound, reached + self.least, usual, noise)
            extremes.outside = count_outside(self.errors, bound)
            if gives_up_early and noise.seed >= 3 and extremes.outside > bound.size / 4:
                break
        return bound

    def overflows(self) -> bool:
        """Whether float16's range changes a rerun."""
        if self._precision is not FLOAT16:
            return False
        profiles = (replace(self.profile, mixed=False, overflows=flag) for flag in (False, True))
        within, beyond = (self._rerun(Noise(0, profile, extreme=True)) for profile in profiles)
        return bool(distances(within, beyond).any())

    def has_met_an_overflow(self) -> bool:
        """In a record before it, or in itself where the reference overflows too."""
        if self._precision is not FLOAT16:
            return False
        earlier = map(self._evaluator.value, self._evaluator.span(self._tensor).pins)
        return any(map(_has_overflowed, earlier)) or (
            _has_overflowed(self._actual) and self.overflows()
        )

    def _rerun(self, noise: Noise) -> Array:
        before = self._evaluator.work
        rerun = self._evaluator.computed(self._tensor, noise)
        self._numbers_in_a_rerun = self._evaluator.work - before
        if rerun.size != self.value.size:  # It keeps the elements that pass some threshold.
            return self.value
        return rerun.reshape(self.value.shape)

    def within(self, bound: Array, jumping: Array | bool = False) -> Judgement:
        """Where each element is within its bound. Together they may still be off."""
        profile, jointly = self.profile, None
        if not self._is_integer:
            narrow = narrowed_bound(Bounded(self.value, bound), self._actual, profile, self._rerun)
            if narrow is not None:
                return self.judgement(narrow, profile)
        if tests := self._joint_tests(np.where(jumping, np.inf, bound)):
            narrowing = tests.narrowing(self._rerun)
            if narrowing is not None:
                return self.judgement(np.where(jumping, bound, bound * narrowing), profile)
            jointly = tests.vouched_for()
        found = self.judgement(bound, profile, jointly)
        if found.coverage.astray and self._has_edges:
            return replace(found, coverage=self._after_jumps(found.coverage, found.bound))
        return found

    def _joint_tests(self, bound: Array) -> JointTests | None:
        """They cover elements, so they are made only where each layer of the span is tested too."""
        if self._precision is not BFLOAT16 or self._is_integer or self._first_rerun is None:
            return None
        if (moves := responses(self._evaluator, self._tensor)) is None:
            return None
        expected = Bounded(self.value, bound)
        tests = JointTests(expected, self._actual, self.profile, has_edges=self._has_edges)
        tests.add_responses(moves)
        tests.add_lines(self._axis, self._first_rerun)
        return tests

    def _after_jumps(self, seen: Coverage, typical_bound: float) -> Coverage:
        """A jump widens an element's bound both ways, but moves the element only one way.

        One that a rerun moves just as the port has, as another expert does, is not astray.
        """
        moves = self._actual - self.value
        slight = CEILING / 2 * np.abs(self.value)
        is_far = self.errors > slight
        is_left = np.isfinite(moves)
        is_left &= self.errors > np.maximum(slight + self.least, typical_bound)
        seeks_landings = self._precision is FLOAT32 and not seen.is_enough(FLOAT32)
        sought = is_far if seeks_landings else is_left
        extremes = Extremes(self.profile, int(sought.sum()), self._numbers_in_a_rerun)
        for noise in extremes:
            reached = (self._rerun(noise) - self.value) / moves
            is_left &= ~(reached > 0.5)
            is_far &= ~(np.abs(reached - 1) < _LANDING)
            extremes.outside = int(sought.sum())
        astray = min(seen.astray, int(is_far.sum()))
        return replace(seen, astray=astray, unexplained=int(is_left.sum()))

    def judgement(
        self, bound: Array, profile: Arithmetic, jointly: Array | None = None
    ) -> Judgement:
        shares = self.errors / bound
        if np.isnan(shares.max(initial=0)):
            shares[np.isinf(bound)] = 0
        if self._is_integer:
            seen, resolution = exact_coverage(Bounded(self.value, bound)), np.nan
            bound = bound - self.least
        else:
            expected = Bounded(self.value, bound)
            seen, resolution = coverage(expected, self._actual, self._precision, jointly)
        is_output = self._tensor in self._evaluator.graph.outputs.values()
        found = Judgement(
            share=float(shares.max(initial=0)),
            exact=not self.errors.any(),
            coverage=seen,
            resolution=resolution,
            bound=_typical(bound, self.value),
            arithmetic=profile,
            limits=bound if is_output else None,
        )
        if found.passes:
            return found
        mismatch = Mismatch.at_worst(shares, self.value, self._actual, bound)
        return replace(found, mismatch=mismatch, error_map=error_map(shares, self._axis))


def _typical(bound: Array, values: Array) -> float:
    sample = np.s_[:: 1 + 2 * (bound.size // _LARGE)]
    bound, values = bound.ravel()[sample], values.ravel()[sample]
    live = (values != 0) & (values > MASKED)
    return float(np.median(bound[live] if live.any() else bound))


def _are_small_integers(values: Array, precision: Precision) -> bool:
    limit = 2.0 ** (precision.fraction_bits + 1)
    return bool(np.abs(values).max(initial=0) <= limit and (values == np.rint(values)).all())


def _has_overflowed(values: Array) -> bool:
    """Kernels differ in what they make of +inf and NaN. Only a mask's −inf has one meaning."""
    return not (values < np.inf).all() or bool(np.isin(values, _NAN_AS_AN_INTEGER).any())


def _has_gates(evaluator: Evaluator, tensor: str) -> bool:
    gated = [op.weights[0][0] for op in evaluator.graph.operations if isinstance(op, Gates)]
    return bool(gated) and not evaluator.span(tensor).tensors.isdisjoint(gated)
