"""Compares one row's boxes with the reference's, in any order."""

from collections.abc import Sequence

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.numerics.coverage import CEILING
from interop.numerics.measured import distances
from interop.pipeline.answers.boxes import BOX
from interop.pipeline.answers.comparison import Comparison, is_exact
from interop.pipeline.answers.pairing import Pair
from interop.pipeline.answers.rounding import Rounding
from interop.pipeline.elements import is_float, sizes_of

_JUMP = 2**10
"""In roundings of the largest value. A shake that moves one further has kept another box."""


def compare_boxes(pair: Pair, variants: Sequence[Tensors], rounding: Rounding) -> Comparison:
    """As sets. A box that some shake drops or adds may be there or not."""
    expected, actual = pair.expected, pair.actual
    options = [expected, *variants]
    slack = _slack(options, rounding)
    result = Comparison()
    is_right = np.zeros(len(actual[BOX]), bool)
    for option in options:
        partners, share = _match(option, actual, slack, rounding)
        is_right[partners[partners >= 0]] = True
        if option is expected:
            is_due, result.share = partners < 0, share
        elif is_due.any():
            is_due &= _match(expected, option, slack, rounding)[0] >= 0
        if not is_right.all() or is_due.any():
            continue
        counts = [len(own[BOX]) for own in options]
        if min(counts) <= len(actual[BOX]) <= max(counts):
            break
    else:
        result.wrong[BOX] = None
    sizes = sizes_of(expected[BOX])
    result.count(sizes > 0, rounding.relative * sizes + slack.get(BOX, 0) < CEILING * sizes)
    return result


def _slack(options: list[Tensors], rounding: Rounding) -> dict[str, float]:
    """For each part, twice the most that a shake moves any item. Sorting stands in for pairing."""
    slack = {}
    for name, expected in options[0].items():
        alike = [own[name] for own in options if own[name].shape == expected.shape]
        if is_float(expected) and expected.size and len(alike) > 1:
            moves = distances(np.sort(alike, axis=1), np.sort(expected, axis=0))
            moves = moves.reshape(len(alike), -1).max(axis=1)
            jump = min(0.05, _JUMP * rounding.precision.rounding) * sizes_of(expected).max()
            slack[name] = 2 * float(moves[moves <= jump].max(initial=0))
    return slack


def _match(
    expected: Tensors, actual: Tensors, slack: dict[str, float], rounding: Rounding
) -> tuple[Array, float]:
    """For each expected box, the port's that is the same in every part, or -1; the worst share."""
    partners, worst = np.full(len(expected[BOX]), -1), 0.0
    lefts = np.nan_to_num(actual[BOX][:, 0].astype(float))
    order = np.argsort(lefts, kind="stable")
    lefts, is_free = lefts[order], np.ones(len(order), bool)
    limits = {
        name: rounding.relative * sizes_of(values)
        + slack.get(name, 0)
        + rounding.precision.underflow
        for name, values in expected.items()
        if not is_exact(values, actual[name])
    }
    reaches = limits[BOX][:, 0] if BOX in limits else 0
    own_lefts = np.nan_to_num(expected[BOX][:, 0].astype(float))
    starts = np.searchsorted(lefts, own_lefts - reaches, side="left")
    stops = np.searchsorted(lefts, own_lefts + reaches, side="right")
    for item in np.flatnonzero(stops > starts):
        near = order[starts[item] : stops[item]]
        shares = np.where(is_free[near], 0.0, np.inf)
        for name, values in expected.items():
            others = actual[name][near]
            if others.shape[1:] != values.shape[1:]:
                return partners, worst
            if name in limits:
                own = distances(others, values[item]) / limits[name][item]
            else:
                own = np.where(others == values[item], 0, np.inf)
            shares = np.maximum(shares, own.reshape(len(near), -1).max(axis=1, initial=0))
        if shares.min() <= 1:
            partners[item] = near[shares.argmin()]
            is_free[partners[item]] = False
            worst = max(worst, float(shares.min()))
    return partners, worst
