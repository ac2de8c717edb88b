"""Which candidates to try first. A large model allows only a few passes, so the order decides.

A rank only orders the search: whatever is named has been replayed. Low ranks come first.
"""

from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.layers.causes.candidates import FaultSet
from interop.ops.factor import AT_THE_END

_RANKS = {
    "rope-pairing-differs": 0,
    "attention-window-differs": 0,
    "head-order-differs": 1,
    "norm-form-differs": 1,
    "soft-cap-differs": 1,
    "rope-frequency-differs": 1,
    "position-differs": 2,
    "factor-differs": 3,
    "attention-scale-differs": 3,
    "mask-ignored": 4,
    "weights-swapped": 5,
    "norm-epsilon-differs": 6,
    "term-missing": 6,
    "activation-differs": 8,
    "input-missing": 8,
    "weights-transposed": 10,
    "operands-swapped": 10,
    "dropout-differs": 12,
    "norm-variance-differs": 12,
    "axis-differs": 14,
    "weights-rounded": 30,
}
_USUAL_RANK = 7
_SLIGHT_RANKS = {
    "norm-epsilon-differs": -8,
    "activation-differs": -6,
    "soft-cap-differs": -6,
    "norm-variance-differs": -4,
    "weights-rounded": -2,
}
"""In place of those, where the error is slight."""
_DRASTIC = (
    "head-order-differs",
    "input-missing",
    "norm-form-differs",
    "term-missing",
    "weights-swapped",
    "weights-transposed",
)
"""In every layer, these leave little of the right result."""
_MILD = ("norm-epsilon-differs", "norm-variance-differs")
"""And these seldom leave so little."""
_SLIGHT, _GROSS = 0.02, 0.4
_AGREES = 1e-3
"""Of the largest error at any position."""
_NEXT_GUESS, _UNLIKELY, _RULED_OUT = 3, 12, 60


class Symptoms(NamedTuple):
    error: float
    """As a share of the right result."""
    agreeing: int | None
    """If the tensor is of sequences, how many of their first positions are right."""


def symptoms(computed: Array, recorded: Array) -> Symptoms:
    gap = np.nan_to_num(recorded - computed, posinf=0, neginf=0)
    error = float(np.divide(np.linalg.norm(gap), np.linalg.norm(computed)))
    if gap.ndim != 3 or not gap.any():
        return Symptoms(error, None)
    by_position = np.sqrt((gap * gap).sum((0, 2)))
    return Symptoms(error, int(np.argmax(by_position > _AGREES * by_position.max())))


def first_rank(candidate: FaultSet, guess: int, seen: Symptoms) -> float:
    """For a mistake in every layer, with the `guess`th usual value of its constant."""
    fault = candidate[0]
    if fault.variant == AT_THE_END or fault.id.startswith("data-"):
        return -10
    rank = (_RANKS | _SLIGHT_RANKS if seen.error < _SLIGHT else _RANKS).get(fault.id, _USUAL_RANK)
    rank += min(own.rarity for own in candidate) + _NEXT_GUESS * guess
    if fault.id in (_DRASTIC if seen.error < _GROSS else _MILD):
        rank += _UNLIKELY
    spared = min(own.spares for own in candidate)
    if seen.agreeing is None or spared == seen.agreeing:
        return rank
    return rank + (_RULED_OUT if spared > seen.agreeing else _UNLIKELY)


def rank_of_part(whole: float, alignment: float, *, is_role: bool) -> float:
    """A mistake in all layers moves the result much as it does in the one that has it.

    `alignment` is the size of the cosine between that move and the port's error. A port's
    blocks share their code, so the layers of one role are as likely as all.
    """
    rank = max(whole, 0) / 2 + 3 + 25 * (1 - alignment)
    return min(rank, whole + 0.5) if is_role else rank


def rank_of_fit(alignment: float) -> float:
    """A fit takes a dozen passes or more."""
    return 2 + 80 * (1 - alignment)
