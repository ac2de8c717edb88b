"""Compares one recorded tensor with the reference's, within a bound that is measured for it.

The arithmetic profiles are tried from the strictest on, each with as few reruns as will do.
"""

from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import ErrorMap, Mismatch
from interop.graph.evaluator import Evaluator
from interop.layers.bounding import LARGE, Trial
from interop.layers.error_map import error_map
from interop.layers.fixed_ties import nearest_side, tie_sides
from interop.layers.forms.order import other_forms
from interop.layers.jumps import after_jumps, has_landed_elsewhere, has_rare_jumps
from interop.layers.loops import source_of_errors
from interop.layers.responses import responses
from interop.numerics.arithmetic import Arithmetic, layer_profiles
from interop.numerics.common_factor import is_linear_by_channel, narrowed_bound
from interop.numerics.coverage import MASKED, Coverage, coverage, exact_coverage, is_chaotic
from interop.numerics.joint import JointTests
from interop.numerics.measured import NEAR_THE_BOUND, distances
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16, FLOAT32, TF32, Precision
from interop.numerics.rounding import Bounded
from interop.ops.recurrence import Gates

_FAR = 1e-3
"""A tensor that is off by this share of its size is held against the widest profile first."""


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
    has_rare_jumps: bool = False
    """Whether such an output crosses edges that rounding can reach, but hardly ever does."""
    needs_coarse_loops: bool = False
    """Whether only the loops of a normalization excuse an error that a wrong ε would give too."""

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
    found = _in_some_profile(evaluator, tensor, actual, precision, gives_up_early)
    if found.exact or not found.passes:
        return found
    sides = tie_sides(evaluator, tensor, found.arithmetic)
    if not sides:
        return found
    held = _in_some_profile(sides[0], tensor, actual, precision, gives_up_early)
    if not held.passes and (nearest := nearest_side(sides, tensor, actual)) is not sides[0]:
        held = _in_some_profile(nearest, tensor, actual, precision, gives_up_early)
    if held.mismatch is None:
        return held
    if precision.is_half:  # With so few bits, there are more sides than reruns show.
        return found
    return replace(found, coverage=replace(found.coverage, unexplained=held.mismatch.count))


def _in_some_profile(
    evaluator: Evaluator, tensor: str, actual: Array, precision: Precision, gives_up_early: bool
) -> Judgement:
    if precision is TF32 and not _has_products(evaluator, tensor):
        precision = FLOAT32
    trial = Trial(evaluator, tensor, actual, precision)
    profiles = layer_profiles(
        precision,
        has_gates=_has_gates(evaluator, tensor),
        has_kernels=precision.is_half and _has_kernels(evaluator, tensor),
    )
    # What only moves or chooses numbers, or rounds them once, needs no rerun.
    if (trial.errors <= trial.least / 2).all():
        return _judgement(trial, trial.least, profiles[0])
    if _is_far(trial):
        trial.take_up(profiles[-1])
        bound = trial.measure(is_last=True)
        if trial.is_hopeless(bound):
            return _beyond_the_usual_bound(trial, bound, gives_up_early)
        trial = Trial(evaluator, tensor, actual, precision)
    return _from_the_strictest_on(trial, profiles, gives_up_early)


def _from_the_strictest_on(
    trial: Trial, profiles: list[Arithmetic], gives_up_early: bool
) -> Judgement:
    found = None
    for profile in profiles:
        trial.take_up(profile)
        bound = trial.measure(is_last=profile is profiles[-1])
        if not trial.profile.inner_loops:
            without_loops = bound
        if trial.is_within(bound):
            found = found or _within(trial, bound)
            if found.passes:
                found = replace(found, share=min(found.share, trial.share(bound)))
            if not found.passes or found.share <= NEAR_THE_BOUND:
                break
    if found is None and (other := _in_another_form(trial)):
        trial, bound = other
        found = _within(trial, bound)
    found = found or _beyond_the_usual_bound(trial, bound, gives_up_early)
    if not found.passes or trial.precision is not FLOAT32 or trial.is_integer:
        return found
    if not found.arithmetic.inner_loops or not trial.is_excused(without_loops, bound):
        return found
    source = source_of_errors(trial, bound)
    if source == "epsilon":
        return _judgement(trial, without_loops, profiles[0])
    return replace(found, needs_coarse_loops=source == "either")


def _in_another_form(trial: Trial) -> tuple[Trial, Array] | None:
    """The first in which it is within its bound, with that bound."""
    if trial.precision is not FLOAT32 or trial.is_integer or trial.is_off_by(_FAR):
        return None
    # A wrong scale or a folded ε looks so. Among a normalization's loops, that is judged later.
    is_linear = is_linear_by_channel(trial.value, trial.actual, trial.axis)
    for profile, nodes in other_forms(trial.evaluator, trial.tensor, trial.profile):
        if is_linear and not profile.inner_loops:
            continue
        other = Trial(trial.evaluator.fork(nodes), trial.tensor, trial.actual, FLOAT32)
        other.take_up(profile)
        if other.is_within(bound := other.measure(is_last=True)):
            return other, bound
    return None


def _is_far(trial: Trial) -> bool:
    """Where no edge could explain it."""
    return trial.precision is FLOAT32 and trial.is_off_by(_FAR) and not trial.has_edges


def _beyond_the_usual_bound(trial: Trial, bound: Array, gives_up_early: bool) -> Judgement:
    """An edge, chaos or an overflow may still explain it."""
    overflowing, wider = replace(trial.profile, mixed=False, overflows=True), bound
    if trial.has_met_an_overflow():
        return _judgement(trial, np.full(bound.shape, np.inf), overflowing)
    if trial.may_jump(bound) or not trial.is_hopeless(bound):
        wider = trial.with_extremes(bound, trial.profile, gives_up_early)
        if trial.is_within(wider):
            jumping = trial.errors > bound
            found = _within(trial, wider, jumping)
            if trial.is_output and trial.has_edges and trial.precision is not FLOAT32:
                found = replace(found, has_rare_jumps=has_rare_jumps(trial, jumping))
            # Either side of an edge is right, so what has crossed one has used up nothing.
            uncrossed = trial.share(np.where(jumping, np.inf, wider))
            return replace(found, share=uncrossed) if found.passes else found
        if is_chaotic(Bounded(trial.value, wider), trial.errors):
            unseen = Coverage(compared=wider.size, telling=wider.size)
            widest = np.full(wider.shape, wider.max())
            return replace(_judgement(trial, widest, trial.profile), coverage=unseen)
        if has_landed_elsewhere(trial, bound, wider):
            is_left = trial.errors > wider
            found = _judgement(trial, np.where(is_left, wider.max(), wider), trial.profile)
            return replace(found, coverage=replace(found.coverage, unexplained=int(is_left.sum())))
    if not np.isfinite(trial.errors).all() or trial.overflows():
        wider = trial.with_extremes(wider, overflowing)
        if trial.is_within(wider):
            return _judgement(trial, wider, overflowing)
    return _judgement(trial, bound, trial.profile)


def _within(trial: Trial, bound: Array, jumping: Array | bool = False) -> Judgement:
    """Where each element is within its bound. Together they may still be off."""
    profile, jointly = trial.profile, None
    if not trial.is_integer:
        narrow = narrowed_bound(Bounded(trial.value, bound), trial.actual, profile, trial.rerun)
        if narrow is not None:
            return _judgement(trial, narrow, profile)
    if tests := _joint_tests(trial, np.where(jumping, np.inf, bound)):
        narrowing = tests.narrowing(trial.rerun)
        if narrowing is not None:
            return _judgement(trial, np.where(jumping, bound, bound * narrowing), profile)
        jointly = tests.vouched_for()
    found = _judgement(trial, bound, profile, jointly)
    has_jumped = trial.has_edges or (np.any(jumping) and trial.has_a_steep_softmax)
    if found.coverage.astray and has_jumped:
        return replace(found, coverage=after_jumps(trial, found.coverage, found.bound))
    return found


def _joint_tests(trial: Trial, bound: Array) -> JointTests | None:
    """They cover elements, so they are made only where each layer of the span is tested too."""
    if trial.precision is not BFLOAT16 or trial.is_integer or trial.first_rerun is None:
        return None
    if (moves := responses(trial.evaluator, trial.tensor)) is None:
        return None
    expected = Bounded(trial.value, bound)
    tests = JointTests(expected, trial.actual, trial.profile, has_edges=trial.has_edges)
    tests.add_responses(moves)
    tests.add_lines(trial.axis, trial.first_rerun)
    return tests


def _judgement(
    trial: Trial, bound: Array, profile: Arithmetic, jointly: Array | None = None
) -> Judgement:
    shares = trial.errors / bound
    if np.isnan(shares.max(initial=0)):
        shares[np.isinf(bound)] = 0
    if trial.is_integer:
        seen, resolution = exact_coverage(Bounded(trial.value, bound)), np.nan
        bound = bound - trial.least
    elif trial.precision is not FLOAT32 and trial.is_levels:
        # As for integers, an error of 1 must show.
        expected = Bounded(trial.value, np.where(bound < 1, bound, np.inf))
        seen, resolution = coverage(expected, trial.actual, trial.precision)
    else:
        expected = Bounded(trial.value, bound)
        seen, resolution = coverage(expected, trial.actual, trial.precision, jointly)
    found = Judgement(
        share=float(shares.max(initial=0)),
        exact=not trial.errors.any(),
        coverage=seen,
        resolution=resolution,
        bound=_typical(bound, trial.value),
        arithmetic=profile,
        limits=bound if trial.is_output else None,
    )
    if found.passes:
        return found
    mismatch = Mismatch.at_worst(shares, trial.value, trial.actual, bound)
    return replace(found, mismatch=mismatch, error_map=error_map(shares, trial.axis))


def _typical(bound: Array, values: Array) -> float:
    sample = np.s_[:: 1 + 2 * (bound.size // LARGE)]
    bound, values = bound.ravel()[sample], values.ravel()[sample]
    live = (values != 0) & (values > MASKED)
    return float(np.median(bound[live] if live.any() else bound))


def _has_gates(evaluator: Evaluator, tensor: str) -> bool:
    gated = [op.weights[0][0] for op in evaluator.graph.operations if isinstance(op, Gates)]
    return bool(gated) and not evaluator.span(tensor).tensors.isdisjoint(gated)


def _has_products(evaluator: Evaluator, tensor: str) -> bool:
    """Whether TF32 changes anything in its span. All else is float32 there too."""
    if any(node.form == "product" for node in evaluator.span(tensor).nodes):
        return True
    one, other = (evaluator.computed(tensor, Noise(0, Arithmetic(own))) for own in (FLOAT32, TF32))
    return one.shape != other.shape or bool(distances(one, other).any())


def _has_kernels(evaluator: Evaluator, tensor: str) -> bool:
    graph = evaluator.graph
    constants = (evaluator.span(tensor).tensors & graph.given.keys()) - graph.varying
    arrays = (graph.given[name] for name in constants)
    return any(values.dtype.kind == "f" and values.squeeze().ndim > 1 for values in arrays)
