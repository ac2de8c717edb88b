"""Compares one recorded tensor with the reference's, within a bound that is measured for it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.arrays import Array
from interop.checks.layers.error_map import error_map
from interop.models.evaluator import Evaluator
from interop.models.operations import Gates
from interop.numerics.comparison import Comparison, layer_resolution
from interop.numerics.measured import LEAST_ROUNDINGS, margin
from interop.numerics.noise import Noise
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32, Precision
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.verdict import ErrorMap, Mismatch

_MORE_RERUNS = 12
_HOPELESS = 30.0
"""More reruns do not widen a bound by this much."""
_FAST_GATES = 16.0
"""cuDNN's float32 LSTM and GRU are several bounds off. A span with one may have this many."""
_MANY = 16
_SAMPLE = 4096


class Judgement(NamedTuple):
    share: float
    """The largest error, as a share of its bound."""
    exact: bool
    """Whether a sample of the elements has no error at all."""
    resolution: float
    bound: float
    """The median one."""
    mismatch: Mismatch | None = None
    error_map: ErrorMap | None = None
    limits: Array | None = None
    """Each element's bound, for one of the model's outputs."""

    @property
    def passes(self) -> bool:
        return self.share <= 1


def judge(evaluator: Evaluator, tensor: str, actual: Array, precision: Precision) -> Judgement:
    value = np.atleast_1d(evaluator.computed(tensor)).astype(np.float64, copy=False)
    actual, axis = actual.reshape(value.shape), evaluator.graph.channel_axis(value.ndim)
    # An infinite score is how a mask works. In an output, nothing that is not finite passes.
    hidden = None
    if not np.isfinite(value.sum()) and tensor not in evaluator.graph.outputs.values():
        hidden = np.isinf(value) & (value == actual)
        value, actual = np.where(hidden, 0, value), np.where(hidden, 0, actual)
    packing, squares, count = Packing({"": value.shape}), np.zeros(value.shape), 0
    pooled = value.size >= _MANY * value.shape[axis]
    recurrent = precision is FLOAT32 and _has_gates(evaluator, tensor)
    for reruns in (1 if pooled and value.size >= _SAMPLE else 2, _MORE_RERUNS):
        # A port in half precision is first taken to be mixed, which has the tighter bound.
        mixed = reruns < _MORE_RERUNS and precision.fraction_bits < FLOAT32.fraction_bits
        if count and precision.fraction_bits < FLOAT32.fraction_bits:
            squares, count = np.zeros(value.shape), 0
        while count < reruns:
            gap = evaluator.computed(tensor, Noise(count, precision, mixed)) - value
            gap *= gap
            squares += gap if hidden is None else np.where(hidden, 0, gap)
            count += 1
        variance = _pooled(squares, axis) if pooled else _borrowed(squares, value, count)
        comparison = _compare(packing, value, actual, variance / count, precision)
        if comparison.by_step[0] > 1:
            # What a ReLU kept at zero in every rerun may still be within rounding of its kink.
            variance = np.where((value == 0) | (squares == 0), squares.mean(), 0) + variance
            comparison = _compare(packing, value, actual, variance / count, precision)
        if comparison.by_step[0] <= 1:
            break
        # One rerun or two may all but miss an element, so only a generous bound shows that more
        # would not help.
        generous = _compare(packing, value, actual, (squares + squares.mean()) / count, precision)
        if min(generous.by_step[0], comparison.by_step[0]) > _HOPELESS * (
            _FAST_GATES if recurrent else 1
        ):
            break
    else:
        if recurrent:
            wider = comparison.expected._replace(error=_FAST_GATES * comparison.expected.error)
            comparison = replace(comparison, expected=wider)
    sample = np.s_[:, :: 1 + 2 * (value.size // _SAMPLE)]
    expected = comparison.expected.at(sample)
    seen = layer_resolution(Packing({"": expected.value.shape[1:]}), expected)
    errors = np.mean((comparison.actual[sample] - expected.value) ** 2)
    found = Judgement(
        float(comparison.by_step[0]),
        not errors,
        float(seen[0, 0]),
        float(np.median(expected.error)),
    )
    if tensor in evaluator.graph.outputs.values():
        found = found._replace(limits=comparison.expected.error.reshape(value.shape))
    if found.passes:
        return found
    shares = comparison.share.reshape(value.shape)
    return found._replace(mismatch=comparison.mismatch(0, ""), error_map=error_map(shares, axis))


def _has_gates(evaluator: Evaluator, tensor: str) -> bool:
    gated = [it.weights[0][0] for it in evaluator.graph.operations if isinstance(it, Gates)]
    return bool(gated) and not evaluator.span(tensor).tensors.isdisjoint(gated)


def _compare(
    packing: Packing, value: Array, actual: Array, variance: Array, precision: Precision
) -> Comparison:
    error = np.sqrt(variance, out=variance)
    error *= margin(precision)
    least = np.abs(value)
    least *= max(LEAST_ROUNDINGS * ROUNDING, 2 * precision.rounding)
    error += least
    error += max(FLOOR, 4 * precision.smallest)
    expected = Bounded(value.reshape(1, -1), error.reshape(1, -1))
    return Comparison(packing, expected, actual.reshape(1, -1))


def _pooled(squares: Array, axis: int) -> Array:
    """Each element's own noise, or what its channel and its position lead one to expect."""
    channels = squares.mean(tuple(it for it in range(squares.ndim) if it != axis), keepdims=True)
    if squares.shape[axis] >= _MANY and (mean := channels.mean()):
        channels = channels * (squares.mean(axis, keepdims=True) / mean)
    return np.maximum(squares, channels)


def _borrowed(squares: Array, value: Array, count: int) -> Array:
    """A few reruns may all miss an element, so it borrows from the others, within a factor."""
    relative = squares[value != 0] / value[value != 0] ** 2
    like_its_size = 2 * np.median(relative) * value**2 if relative.size else 0
    others = np.maximum(squares.mean(), like_its_size)
    return np.maximum(squares, np.minimum(others, squares * (1 + 320 / count**2)))
