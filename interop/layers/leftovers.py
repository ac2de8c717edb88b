"""The records that match no layer, although all that comes after them agrees.

Most are parts of a layer. But a later layer may hide a fault, as a normalization hides a factor
and an argmax hides much, so one may also be a wrong form of a layer that has no record.
"""

from collections.abc import Iterator
from itertools import islice
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Layer
from interop.layers.causes.recognizing import gives_one_of
from interop.layers.pins import Match, Pins
from interop.layers.records import NEAR, Option, Record, distance, options
from interop.numerics.measured import distances
from interop.numerics.precision import FLOAT32

_CANDIDATES = 4
"""For each layer: so many of the records that come next."""
_RELATED, _PLAINLY_RELATED = 0.7, 0.9
"""Correlations."""
_SAME, _SLIGHT = 1e-4, 1e-2
"""Distances, as a share of the values' size."""


class Leftover(NamedTuple):
    """A record that stands where the record of this layer would."""

    layer: Layer
    option: Option
    is_named: bool
    correlation: float
    feeds_the_next: bool
    """Whether the next record, computed from this one, is in bounds too."""
    is_unchanged: bool = False
    """Whether it repeats the layer's input, as a recorded dropout would too."""

    @property
    def is_the_layer(self) -> bool:
        if self.is_unchanged:
            return self.is_named
        if self.layer.is_part:  # Inside a layer, a port may take other steps to the same result.
            return self.feeds_the_next and (self.is_named or self.option.distance < _SLIGHT)
        related = self.is_named or self.option.distance < NEAR or self.correlation > _RELATED
        return self.feeds_the_next and related


def leftovers(pins: Pins, vouchers: dict[str, Match]) -> Iterator[Leftover]:
    """`vouchers` has, for a layer without a record, the later one that agreed.

    Each is looked at when it is asked for, so the caller may pin it before it asks for the next.
    """
    explained = set[Record]()
    for layer in pins.layers:
        voucher = vouchers.get(layer.tensor)
        for record in _candidates(pins, layer, voucher) if pins.records.free else ():
            if layer.tensor in pins.matches:
                break
            if record in explained:
                continue
            value = pins.evaluator.value(layer.tensor)
            option = options(record, value, pins.layouts(layer))[0]
            recorded, is_named = option.values(value.shape), pins.is_named(record, layer)
            feeds = voucher is not None and _feeds(pins, layer, option, voucher)
            if (
                voucher
                and feeds
                and not is_named
                and _is_on_the_way(pins, recorded, value, voucher)
            ):
                explained.add(record)
                continue
            yield Leftover(
                layer, option, is_named, correlation(recorded, value), feeds_the_next=feeds
            )
        if voucher and (skipped := _skipped(pins, layer, voucher)):
            yield skipped


def _skipped(pins: Pins, layer: Layer, voucher: Match) -> Leftover | None:
    """A record in its place that repeats its input, from which the next record follows too.

    Without its name, that counts only in a gap of one layer, and if no other record is a copy.
    """
    free, span = pins.records.free, pins.evaluator.span(layer.tensor)
    if not free or layer.tensor in pins.matches or layer.is_part or not span.pins:
        return None
    last, before = voucher.option.record, pins.records.all[pins.cursor(span)]
    between = pins.records.all[before.place + 1 : last.place]
    if last.is_output or len(between) != 1 or (record := between[0]) not in free:
        return None
    if not record.repeats(before) or record.repeats(last) or not pins.may_take(layer, record):
        return None
    is_named = pins.is_named(record, layer) or record.name == layer.tensor
    unrecorded = pins.evaluator.span(voucher.layer.tensor).computed & pins.places.keys()
    # The steps that only prepare a mask are not in the gap.
    unrecorded &= pins.evaluator.graph.computed_from(span.pins)
    copies = (own for own in free if own.place and own.repeats(pins.records.all[own.place - 1]))
    if not is_named and (len(unrecorded) > 2 or any(own is not record for own in copies)):
        return None
    value = pins.evaluator.value(layer.tensor)
    if value.size != prod(record.shape):
        return None
    option = options(record, value, pins.layouts(layer))[0]
    if not _feeds(pins, layer, option, voucher) or pins.judged(layer, option).judgement.passes:
        return None
    likeness = correlation(option.values(value.shape), value)
    return Leftover(layer, option, is_named, likeness, feeds_the_next=True, is_unchanged=True)


def is_suspect(leftover: Leftover, evaluator: Evaluator) -> bool:
    """Whether it may well be a wrong form of the layer, and is no part of the reference's own."""
    layer, value = leftover.layer, evaluator.value(leftover.layer.tensor)
    if layer.is_part:
        return leftover.is_named
    for node in evaluator.span(layer.tensor).nodes:
        for part in map(evaluator.value, node.outputs if node.layer == layer.name else ()):
            if (
                part.size == value.size
                and options(leftover.option.record, part)[0].distance < _SAME
            ):
                return False
    if leftover.feeds_the_next or leftover.is_named or leftover.correlation > _PLAINLY_RELATED:
        return True
    return gives_one_of(evaluator, layer, [leftover.option.values(value.shape)]) is not None


def _candidates(pins: Pins, layer: Layer, voucher: Match | None) -> list[Record]:
    """The free records with its name, or in its place, that repeat none of those around it."""
    if layer.tensor in pins.matches or not (voucher or layer.tensor in pins.outputs):
        return []
    span, size = pins.evaluator.span(layer.tensor), pins.evaluator.value(layer.tensor).size
    around = [pins.matches[tensor].option.record for tensor in span.pins]
    last = voucher.option.record if voucher else pins.outputs[layer.tensor]
    candidates = [record for record in pins.records.free if pins.is_named(record, layer)]
    start = _start(pins, layer, span, last)
    for record in islice(pins.records.following(start, size), _CANDIDATES):
        if last.is_output or _comes_before(pins, record, last):
            candidates.append(record)
    return [
        record
        for record in dict.fromkeys(candidates)
        if pins.reserved.get(record.name, layer.tensor) == layer.tensor
        if record.name not in pins.claimed and (not layer.is_part or pins.may_take(layer, record))
        if prod(record.shape) == size and not any(map(record.repeats, [*around, last]))
    ]


def _start(pins: Pins, layer: Layer, span: Span, last: Record) -> int:
    """The place of the record before the span. One that a later layer gives too may be that's."""
    start, pending, seen = -1, list(span.pins), set[str]()
    while pending:
        if (tensor := pending.pop()) in seen:
            continue
        seen.add(tensor)
        record = pins.matches[tensor].option.record
        if record.repeats(last) or _fits_the_next(pins, layer, tensor):
            pending += pins.evaluator.span(tensor).pins
        else:
            start = max(start, record.place)
    return start


def _fits_the_next(pins: Pins, layer: Layer, pin: str) -> bool:
    """Whether the layer after this one has no record, and only hands on that pin's values."""
    place = pins.places[layer.tensor] + 1
    if place == len(pins.layers) or (following := pins.layers[place].tensor) in pins.matches:
        return False
    return np.array_equal(pins.evaluator.value(following), pins.evaluator.value(pin))


def _comes_before(pins: Pins, record: Record, last: Record) -> bool:
    """Of two records with the same numbers, a layer may have taken the earlier for its own."""
    later = pins.records.following(record.place, prod(last.shape))
    return record.place < last.place or any(map(last.repeats, later))


def _feeds(pins: Pins, layer: Layer, option: Option, voucher: Match) -> bool:
    trial = pins.trial(layer, option)
    computed = trial.computed(voucher.layer.tensor)
    # A first look spares most candidates the reruns.
    has_edges = any(node.jumps for node in trial.span(voucher.layer.tensor).nodes)
    reach = NEAR if has_edges or pins.precision is not FLOAT32 else pins.farthest
    if options(voucher.option.record, computed)[0].distance > voucher.option.distance + reach:
        return False
    return pins.judged(voucher.layer, voucher.option, trial).judgement.passes


def _is_on_the_way(pins: Pins, recorded: Array, value: Array, voucher: Match) -> bool:
    """Whether it is the first step of what follows: half a ReLU6, or a softmax's subtraction."""
    if not value.ndim:
        return False
    following = voucher.values()
    steps = list(_steps_inside(pins.evaluator, voucher.layer, value.shape))
    if (following != np.rint(following)).any():
        steps += [np.maximum(value, following.min()), np.minimum(value, following.max())]
        steps += [value - value.max(-1, keepdims=True), value - value.mean(-1, keepdims=True)]
    tolerance = max(_SAME, 4 * voucher.judgement.arithmetic.precision.rounding)
    if voucher.judgement.needs_coarse_loops:  # The mean that it subtracts is as far off.
        tolerance = max(tolerance, voucher.judgement.resolution)
    for step in steps:
        # Element by element, since one large one would decide a distance alone.
        slack = tolerance * (np.abs(value) + np.abs(value - step) + np.median(np.abs(value)))
        if (distances(recorded, step) > slack).any() or (distances(value, step) <= slack).all():
            continue
        if distance(recorded, step) < distance(value, step) / 10:
            return True
    return False


def _steps_inside(evaluator: Evaluator, layer: Layer, shape: tuple[int, ...]) -> Iterator[Array]:
    """Those of this size that the reference takes on its way: a clip, a group less its mean."""
    for node in evaluator.span(layer.tensor).nodes:
        is_inside = node.layer == layer.name and layer.tensor not in node.outputs
        is_sum = node.form == "add" and evaluator.graph.varying.issuperset(node.inputs)
        if is_inside and (is_sum or node.form == "pointwise"):
            values = evaluator.value(node.outputs[0])
            if values.size == prod(shape):
                yield values.reshape(shape)


def correlation(one: Array, other: Array) -> float:
    finite = np.isfinite(one) & np.isfinite(other)
    if np.count_nonzero(finite) < 4:
        return 0.0
    return float(np.nan_to_num(abs(np.corrcoef(one[finite], other[finite])[0, 1])))
