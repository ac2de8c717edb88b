"""Whether a step fails only in tensors that are too sensitive to rounding to convict the port."""

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Stage
from interop.numerics.coverage import is_chaotic, least_bound
from interop.numerics.precision import Precision
from interop.numerics.rounding import Bounded
from interop.training.prediction import Prediction


def fails_by_chaos(prediction: Prediction, stage: Stage) -> bool:
    evaluation, comparison = prediction.evaluation, prediction.stages[stage]
    if not evaluation.measured or stage == "update":
        return False
    for name in comparison.failing(0):
        columns = comparison.packing.columns[name]
        expected, errors = comparison.expected.at((0, columns)), np.abs(comparison.gap[0, columns])
        is_jumpy_gradient = stage == "gradient" and evaluation.may_jump
        if not is_chaotic(expected, errors) and not (
            is_jumpy_gradient and _is_made_of_jumps(expected, errors, evaluation.precision)
        ):
            return False
    return True


def _is_made_of_jumps(gradient: Bounded, errors: Array, precision: Precision) -> bool:
    """A saturated softmax passes on no gradient at all, but a huge one where rounding makes a tie.

    Each rerun makes other ties, so only the errors' overall size can be held against them.
    """
    value, bound = gradient
    moved = bound > 2 * least_bound(precision)
    swamped = np.count_nonzero(moved & (bound > np.abs(value)))
    is_as_large = np.linalg.norm(errors) <= np.linalg.norm(bound)
    return bool(2 * swamped > np.count_nonzero(moved) and is_as_large)
