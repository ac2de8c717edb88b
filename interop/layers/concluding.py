"""Concludes a trial whose usual bound is measured: its errors are within that, or beyond it."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.layers.bounding import Trial
from interop.layers.judgement import Judgement, judgement_of
from interop.layers.jumps import after_jumps, has_landed_elsewhere, has_rare_jumps
from interop.layers.responses import responses
from interop.numerics.common_factor import narrowed_bound
from interop.numerics.coverage import Coverage, is_chaotic
from interop.numerics.joint import JointTests
from interop.numerics.precision import BFLOAT16, FLOAT32
from interop.numerics.rounding import Bounded


def beyond_the_bound(trial: Trial, bound: Array, gives_up_early: bool) -> Judgement:
    """An edge, chaos or an overflow may still explain it."""
    overflowing, wider = replace(trial.profile, mixed=False, overflows=True), bound
    if trial.has_met_an_overflow():
        return judgement_of(trial, np.full(bound.shape, np.inf), overflowing)
    if trial.may_jump(bound) or not trial.is_hopeless(bound):
        wider = trial.with_extremes(bound, trial.profile, gives_up_early)
        if trial.is_within(wider):
            jumping = trial.errors > bound
            found = within_the_bound(trial, wider, jumping)
            if trial.is_output and trial.has_edges and trial.precision is not FLOAT32:
                found = replace(found, has_rare_jumps=has_rare_jumps(trial, jumping))
            # Either side of an edge is right, so what has crossed one has used up nothing.
            uncrossed = trial.share(np.where(jumping, np.inf, wider))
            return replace(found, share=uncrossed) if found.passes else found
        if is_chaotic(Bounded(trial.value, wider), trial.errors):
            unseen = Coverage(compared=wider.size, telling=wider.size)
            widest = np.full(wider.shape, wider.max())
            return replace(judgement_of(trial, widest, trial.profile), coverage=unseen)
        if has_landed_elsewhere(trial, bound, wider):
            is_left = trial.errors > wider
            found = judgement_of(trial, np.where(is_left, wider.max(), wider), trial.profile)
            return replace(found, coverage=replace(found.coverage, unexplained=int(is_left.sum())))
    if not np.isfinite(trial.errors).all() or trial.overflows():
        wider = trial.with_extremes(wider, overflowing)
        if trial.is_within(wider):
            return judgement_of(trial, wider, overflowing)
    return judgement_of(trial, bound, trial.profile)


def within_the_bound(trial: Trial, bound: Array, jumping: Array | bool = False) -> Judgement:
    """Where each element is within its bound. Together they may still be off."""
    profile, jointly = trial.profile, None
    if not trial.is_integer:
        narrow = narrowed_bound(Bounded(trial.value, bound), trial.actual, profile, trial.rerun)
        if narrow is not None:
            return judgement_of(trial, narrow, profile)
    if tests := _joint_tests(trial, np.where(jumping, np.inf, bound)):
        narrowing = tests.narrowing(trial.rerun)
        if narrowing is not None:
            return judgement_of(trial, np.where(jumping, bound, bound * narrowing), profile)
        jointly = tests.vouched_for()
    found = judgement_of(trial, bound, profile, jointly)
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
