"""Tells the rounding of a normalization's long sums from a wrong ε, which may be as small.

A wrong ε moves every row one way, by the inverse of its variance. A loop's errors differ from row
to row, unless there is only one, or all are alike.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.layers.bounding import Trial
from interop.numerics.noise import Noise
from interop.ops.spelled_out import normalizations

_COARSE = 5e-5
"""As a share of a tensor's size. A wrong ε is seldom less, and a float32 loop seldom more."""
_NUDGE = 1e-8
_MOST_ALONE = 8
"""In a span with more normalizations, only a mistake in all of them is tried. Each costs a pass."""
_RERUNS = 12
_MUCH, _NEARLY_ALL = 0.5, 0.9
"""Shares of the squared error."""
_USUAL_EPSILONS = 10.0 ** np.arange(-12, 0)


class _Response(NamedTuple):
    """How far a tensor moves for each unit that is added to an ε."""

    movement: Array
    epsilon: float


class _Fit(NamedTuple):
    explained: float
    """The share of the squared error."""
    change: float
    """Of the ε."""


def source_of_errors(trial: Trial, bound: Array) -> Literal["loops", "epsilon", "either"]:
    """Of those that are within this bound only thanks to the loops. Any beyond it have jumped."""
    weights = np.where(trial.errors <= bound, 1 / bound, 0)

    def fit(values: Array, response: _Response) -> _Fit:
        errors, pattern = (
            np.nan_to_num(moves * weights, posinf=0, neginf=0).ravel()
            for moves in (values - trial.value, response.movement)
        )
        if not (errors.any() and pattern.any()):
            return _Fit(0, 0)
        shared = float(errors @ pattern)
        change = shared / float(pattern @ pattern)
        return _Fit(change * shared / float(errors @ errors), change)

    is_suspect = False
    for response in _responses(trial):
        explained, change = fit(trial.actual, response)
        if explained < _MUCH or change < -2 * response.epsilon:  # No ε is below zero.
            continue
        is_suspect = True
        is_usual = np.isclose(_USUAL_EPSILONS - response.epsilon, change, rtol=0.05, atol=0).any()
        if explained > _NEARLY_ALL and is_usual:
            reruns = (trial.rerun(Noise(seed, trial.profile)) for seed in range(_RERUNS))
            if all(fit(rerun, response).explained < _MUCH for rerun in reruns):
                return "epsilon"
    return "either" if is_suspect or _is_coarse(trial, weights > 0) else "loops"


def _is_coarse(trial: Trial, counted: Array) -> bool:
    """A softmax is left out: no usual fault moves its results as its loop does."""
    if any(node.form == "softmax" for node in trial.evaluator.span(trial.tensor).nodes):
        return False
    return bool(np.linalg.norm(trial.errors[counted]) > _COARSE * np.linalg.norm(trial.value))


def _responses(trial: Trial) -> Iterator[_Response]:
    """To the ε of all its normalizations, and of each."""
    evaluator = trial.evaluator
    found = normalizations(evaluator, evaluator.span(trial.tensor))
    groups = [found] if found else []
    if 1 < len(found) <= _MOST_ALONE:
        groups += [[own] for own in found]
    for group in groups:
        nodes = (node for own in group for node in own.with_epsilon(own.epsilon + _NUDGE))
        moved = evaluator.fork(nodes).computed(trial.tensor)
        if moved.size == trial.value.size:
            movement = (moved.reshape(trial.value.shape) - trial.value) / _NUDGE
            yield _Response(movement, max(own.epsilon for own in group))
