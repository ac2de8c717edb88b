"""Guesses at a softmax or a sigmoid too many or too few."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause
from interop.ops.activation import sigmoid
from interop.ops.softmax import softmax
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.guesses import Guess, is_close, tolerance
from interop.pipeline.elements import is_float

Function = Callable[[Array], Array]


def _softmax(values: Array, axis: int = -1) -> Array:
    return softmax(np.atleast_1d(values), axis) if values.size else values


def _logit(values: Array) -> Array:
    inside = values.clip(1e-12, 1 - 1e-12)
    return np.asarray(np.log(inside / (1 - inside)))


def _softmax_for_sigmoid(values: Array) -> Array:
    return _logit(_softmax(values))


_OF_OUTPUTS: dict[str, Function] = {
    "no activation": lambda values: values,
    "a softmax": _softmax,
    "a sigmoid": sigmoid,
    "a log-softmax": lambda values: np.log(_softmax(values)),
    "a softmax along axis 1": lambda values: _softmax(values, axis=min(1, values.ndim - 1)),
    "a softmax across the batch": partial(_softmax, axis=0),
    "one softmax over all values": lambda values: _softmax(values.ravel()).reshape(values.shape),
    "a softmax twice": lambda values: _softmax(_softmax(values)),
    "a sigmoid twice": lambda values: sigmoid(sigmoid(values)),
    "a sigmoid and then a softmax": lambda values: _softmax(sigmoid(values)),
    "a softmax and then a sigmoid": lambda values: sigmoid(_softmax(values)),
}
_PLAIN = 5
"""So many of those are what a reference may do."""
_ADDED: dict[str, Function] = {"softmax": _softmax, "sigmoid": sigmoid}


def _differs(port: str, reference: str) -> tuple[Cause]:
    summary = f"to the outputs, the port applies {port}, and Python {reference}; do as Python does"
    return (Cause("activation-differs", summary),)


def _added(function: str) -> tuple[Cause]:
    summary = f"the port applies a {function} where Python applies none; leave it out"
    return (Cause("activation-differs", summary),)


_LACKS_A_SIGMOID = (
    Cause("activation-differs", "Python applies a sigmoid where the port applies none; add it"),
)


def guesses(batch: Batch) -> Iterator[Guess]:
    names = {name: None for pair in batch.pairs for name in pair.expected}
    for name in names:
        yield from score_guesses(batch, name)
    # What a threshold keeps shows only through the reference's own function.
    for output, values in batch.float_outputs().items():
        for called, function in _ADDED.items():
            yield Guess(_added(called), partial(_through, batch, output, function, values))
        yield Guess(_LACKS_A_SIGMOID, partial(_through, batch, output, _logit, values))
        replay = partial(_through, batch, output, _softmax_for_sigmoid, values)
        yield Guess(_differs("a softmax", "a sigmoid"), replay)


def _through(batch: Batch, output: str, function: Function, values: Array) -> list[Tensors] | None:
    return batch.answers_to({output: function(values)})


def score_guesses(batch: Batch, name: str) -> Iterator[Guess]:
    """At the scores that the port would give for the items which the reference gives."""
    scores = [pair.expected.get(name, np.empty(0)) for pair in batch.pairs]
    if not all(is_float(row) for row in scores if row.size) or not any(map(np.size, scores)):
        return
    scores = [row.astype(float) for row in scores]

    def as_rows(function: Function, rows: list[Array]) -> list[Tensors]:
        return [{name: function(row)} for row in rows]

    def picked(function: Function, values: Array, places: list[Array]) -> list[Tensors]:
        rows = zip(function(values), places, strict=True)
        return [{name: row.ravel()[own]} for row, own in rows]

    if origin := origin_of(batch, scores):
        values, own_way, places = origin
        own_scores = _OF_OUTPUTS[own_way](values)
        for way, function in _OF_OUTPUTS.items():
            # Of two axes, axis 1 is the last, and a lone row is all values.
            if not np.array_equal(function(values), own_scores, equal_nan=True):
                yield Guess(
                    _differs(way, own_way), cache(partial(picked, function, values, places))
                )
        kept = [row.ravel()[own] for row, own in zip(values, places, strict=True)]
        way = "a softmax over only the classes that it keeps"
        yield Guess(_differs(way, own_way), partial(as_rows, _softmax, kept))
    for called, function in _ADDED.items():
        yield Guess(_added(called), partial(as_rows, function, scores))
    yield Guess(_LACKS_A_SIGMOID, partial(as_rows, _logit, scores))


def origin_of(batch: Batch, scores: list[Array]) -> tuple[Array, str, list[Array]] | None:
    """The output that each row's scores are picked from, its activation, and their places in it."""
    for values in batch.float_outputs().values():
        for way, function in list(_OF_OUTPUTS.items())[:_PLAIN]:
            places = []
            for row, wanted in zip(function(values), scores, strict=True):
                if (found := _places(batch, wanted, row.ravel())) is None:
                    break
                places.append(found)
            else:
                return values, way, places
    return None


def _places(batch: Batch, wanted: Array, among: Array) -> Array | None:
    if is_close(among, wanted, batch.precision):
        return np.arange(among.size).reshape(wanted.shape)
    if not wanted.size:
        return np.zeros(wanted.shape, int)
    reach = tolerance(batch.precision) / 8 * np.abs(wanted)
    near = np.flatnonzero((among >= (wanted - reach).min()) & (among <= (wanted + reach).max()))
    if not near.size:
        return None
    order = near[np.argsort(among[near])]
    ranked = among[order]
    places = order[np.searchsorted((ranked[1:] + ranked[:-1]) / 2, wanted)]
    return np.asarray(places) if (np.abs(among[places] - wanted) <= reach).all() else None
