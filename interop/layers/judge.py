"""Compares one recorded tensor with the reference's, within a bound that is measured for it.

The arithmetic profiles are tried from the strictest on, each with as few reruns as will do.
"""

from dataclasses import replace

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.layers.bounding import Trial
from interop.layers.concluding import beyond_the_bound, within_the_bound
from interop.layers.fixed_ties import nearest_side, tie_sides
from interop.layers.forms.order import other_forms
from interop.layers.judgement import Judgement, judgement_of
from interop.layers.loops import source_of_errors
from interop.numerics.arithmetic import Arithmetic, layer_profiles
from interop.numerics.common_factor import is_linear_by_channel
from interop.numerics.measured import NEAR_THE_BOUND, distances
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32, TF32, Precision
from interop.ops.recurrence import Gates

_FAR = 1e-3
"""A tensor that is off by this share of its size is held against the widest profile first."""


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
        return judgement_of(trial, trial.least, profiles[0])
    if _is_far(trial):
        trial.take_up(profiles[-1])
        bound = trial.measure(is_last=True)
        if trial.is_hopeless(bound):
            return beyond_the_bound(trial, bound, gives_up_early)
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
            found = found or within_the_bound(trial, bound)
            if found.passes:
                found = replace(found, share=min(found.share, trial.share(bound)))
            if not found.passes or found.share <= NEAR_THE_BOUND:
                break
    if found is None and (other := _in_another_form(trial)):
        trial, bound = other
        found = within_the_bound(trial, bound)
    found = found or beyond_the_bound(trial, bound, gives_up_early)
    if not found.passes or trial.precision is not FLOAT32 or trial.is_integer:
        return found
    if not found.arithmetic.inner_loops or not trial.is_excused(without_loops, bound):
        return found
    source = source_of_errors(trial, bound)
    if source == "epsilon":
        return judgement_of(trial, without_loops, profiles[0])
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
