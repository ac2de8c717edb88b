"""Compares one row's answer with the reference's, given what that answers to shaken outputs."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Mismatch
from interop.numerics.coverage import CEILING, Coverage
from interop.numerics.measured import distances
from interop.pipeline.answers.pairing import Pair
from interop.pipeline.answers.rounding import Rounding
from interop.pipeline.elements import is_float, is_whole, sizes_of
from interop.runs.answers import is_text

_JUMP = 2**14
"""In roundings. An answer that a shake moves further has fallen on the other side of a tie."""
_LARGEST_ID = 2**24
_TAIL = 1e-4


@dataclass
class Comparison:
    wrong: dict[str, Mismatch | None] = field(default_factory=dict)
    """The parts that differ. Texts, boxes and parts of another shape have no mismatch."""
    share: float = 0.0
    coverage: Coverage = field(default_factory=Coverage)

    def count(self, is_compared: Array, is_covered: Array, is_tail: Array | bool = False) -> None:
        """The tail is that of a softmax or a sigmoid."""
        is_telling = is_compared & ~np.asarray(is_tail)
        self.coverage += Coverage(
            compared=int(np.count_nonzero(is_compared)),
            covered=int(np.count_nonzero(is_compared & is_covered)),
            telling=int(np.count_nonzero(is_telling)),
            telling_covered=int(np.count_nonzero(is_telling & is_covered)),
        )


def is_exact(expected: Array, actual: Array) -> bool:
    """Texts and whole numbers, even where those are stored as floats."""
    if not is_float(expected) or is_text(actual):
        return True
    return is_whole(expected) and is_whole(actual) and np.abs(expected).max(initial=0) < _LARGEST_ID


def compare(pair: Pair, variants: Sequence[Tensors], rounding: Rounding, rows: int) -> Comparison:
    result = Comparison()
    options = [pair.expected, *variants]
    # A tie may decide how many items there are.
    fitting = [option for option in options if _have_one_shape(option, pair.actual)]
    options = fitting or [option for option in options if _have_one_shape(option, pair.expected)]
    port = _ties_in_order(options[0], pair.actual, rounding) if fitting else pair.actual
    for name, actual in port.items():
        own = np.stack([option[name] for option in options])
        if own.shape[1:] != actual.shape:
            result.wrong[name] = None
        elif is_exact(own[0, ...], actual):
            _compare_exactly(result, name, own, actual)
        else:
            _compare_floats(result, name, own, actual, rounding, rows)
    return result


def _have_one_shape(one: Tensors, other: Tensors) -> bool:
    return all(values.shape == other[name].shape for name, values in one.items())


def _ties_in_order(expected: Tensors, actual: Tensors, rounding: Rounding) -> Tensors:
    """In a ranked list, the items of equal score are put in the reference's order."""
    shapes = {values.shape for values in expected.values()}
    labels = [name for name in expected if is_exact(expected[name], actual[name])]
    scores = [values for name, values in expected.items() if name not in labels]
    if len(shapes) != 1 or len(scores) != 1 or scores[0].ndim != 1 or not labels:
        return actual
    steps = -np.diff(scores[0])
    is_tied = steps <= 4 * rounding.precision.rounding * np.abs(scores[0][1:])
    if (steps < 0).any() or not is_tied.any():
        return actual
    groups = np.cumsum([0, *~is_tied])
    order = np.arange(len(groups))
    own, port = (
        np.lexsort((np.unique(side[labels[0]], return_inverse=True)[1], groups))
        for side in (expected, actual)
    )
    order[own] = port
    return {name: values[order] for name, values in actual.items()}


def _compare_exactly(result: Comparison, name: str, options: Array, actual: Array) -> None:
    expected = options[0, ...]
    is_wrong = ~(options == actual).any(axis=0)
    if len(options) > 1 and actual.ndim == 1 and not is_wrong.any():
        # Either of two tied classes may take a place in a ranking, but not both places.
        lists, items = [set(option) for option in options.tolist()], set(actual.tolist())
        is_ranking = all(len(own) == len(actual) for own in lists)
        if is_ranking and (len(items) < len(actual) or not set.intersection(*lists) <= items):
            is_wrong = expected != actual
    if is_wrong.any():
        result.wrong[name] = None
        if not is_text(actual):
            shares = np.where(is_wrong, np.inf, 0)
            result.wrong[name] = Mismatch.at_worst(shares, expected, actual, np.zeros(actual.shape))
    # One class among several says something even if it is class 0. A mask of zeros does not.
    is_said = np.asarray(expected != "") if is_text(expected) else np.asarray(expected != 0)
    if is_said.any() or (expected.size == 1 and expected.dtype.kind in "iu"):
        result.count(np.ones(expected.shape, bool), (options == expected).all(axis=0))


def _compare_floats(
    result: Comparison, name: str, options: Array, actual: Array, rounding: Rounding, rows: int
) -> None:
    expected = options[0, ...]
    sizes = sizes_of(expected)
    limits = rounding.relative * sizes + rounding.precision.underflow
    if len(options) > 1:
        limits = limits + rounding.drift * sizes + rounding.floor(expected)
        limits = limits + rounding.gain(expected, rows) * _spread(options, rounding)
    shares = np.asarray(distances(options, actual).min(axis=0) / limits)
    result.share = max(result.share, float(shares.max(initial=0)))
    if (shares > 1).any():
        result.wrong[name] = Mismatch.at_worst(shares, expected, actual, np.asarray(limits))
    result.count(sizes > 0, limits < CEILING * sizes, sizes < _TAIL * sizes.max(initial=0))


def _spread(options: Array, rounding: Rounding) -> Array:
    """How far each element moves with the shakes, leaving out its jumps."""
    sizes = sizes_of(options[0, ...])
    moves = np.nan_to_num(distances(options[1:], options[0, ...]), posinf=0)
    jump = min(0.25, _JUMP * rounding.precision.rounding) * (sizes + sizes.mean())
    spread: Array = np.where(moves > jump, 0, moves).max(axis=0)
    if (moves > jump).any():  # What moves so far with nearly every shake is no tie.
        spread = np.maximum(spread, 4 * np.quantile(moves, 0.1, axis=0, method="lower"))
    return spread
