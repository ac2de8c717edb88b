"""Whether the elements that have crossed an edge did so as rounding would make them."""

from dataclasses import replace

import numpy as np

from interop.base.arrays import Array
from interop.layers.bounding import Trial
from interop.numerics.coverage import CEILING, Coverage
from interop.numerics.extremes import Extremes, count_outside, nearest_roundings
from interop.numerics.measured import distances, margin
from interop.numerics.noise import Noise
from interop.numerics.precision import FLOAT32

_LANDING = 1e-3
"""A rerun has made the port's own jump if it misses by less than this share of it."""
_LEFT = 0.1
_RERUNS, _MOST_ELEMENTS = 12, 1 << 20


def after_jumps(trial: Trial, seen: Coverage, typical_bound: float) -> Coverage:
    """A jump widens an element's bound both ways, but moves the element only one way.

    One that a rerun moves just as the port has, as another expert does, is not astray.
    """
    moves = trial.actual - trial.value
    slight = CEILING / 2 * np.abs(trial.value)
    is_far = trial.errors > slight
    is_left = np.isfinite(moves)
    is_left &= trial.errors > np.maximum(slight + trial.least, typical_bound)
    seeks_landings = trial.precision is FLOAT32 and not seen.is_enough(FLOAT32)
    sought = is_far if seeks_landings else is_left
    extremes = Extremes(trial.profile, int(sought.sum()), trial.numbers_in_a_rerun)
    for noise in extremes:
        reached = (trial.rerun(noise) - trial.value) / moves
        is_left &= ~(reached > 0.5)
        is_far &= ~(np.abs(reached - 1) < _LANDING)
        extremes.outside = int(sought.sum())
    astray = min(seen.astray, int(is_far.sum()))
    return replace(seen, astray=astray, unexplained=int(is_left.sum()))


def has_landed_elsewhere(trial: Trial, usual: Array, wider: Array) -> bool:
    """Whether extreme reruns explain most that was out of bounds, and make the rest jump too.

    Where a jump is followed by more layers, no two land alike. So the rest proves nothing.
    """
    is_left = trial.errors > wider
    if is_left.sum() > _LEFT * count_outside(trial.errors, usual):
        return False
    jump_too = wider[is_left] > 2 * usual[is_left]
    return bool(jump_too.all() and trial.errors.max() <= wider.max())


def has_rare_jumps(trial: Trial, is_beyond: Array) -> bool:
    """Whether many of the elements that needed extreme reruns jump where no ordinary one does.

    In a lower precision a fault of a few percent crosses only edges that are within reach. But of
    a right port's jumps, nine in ten are also made by one of a dozen ordinary reruns.
    """
    profile = replace(trial.profile, mixed=False)
    noises = [*(Noise(seed, profile) for seed in range(_RERUNS)), *nearest_roundings(profile)]
    # It holds every rerun at once, so a large tensor is sampled.
    sample = np.s_[:: 1 + 2 * (trial.value.size // _MOST_ELEMENTS)]
    moves = np.stack([distances(trial.rerun(noise), trial.value).flat[sample] for noise in noises])
    least_jump = margin(trial.precision) * np.median(moves, axis=0) + trial.least.flat[sample]
    jumps = moves > least_jump
    is_rare = is_beyond.flat[sample] & (trial.errors.flat[sample] > least_jump) & ~jumps.any(0)
    return bool(is_rare.sum() > jumps.sum() / len(noises) / 2)
