"""Guesses at how a port makes one vector of a text's tokens, and whether it scales that to 1."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.guesses import Causes, Guess, is_close
from interop.pipeline.elements import is_float
from interop.text.names import called

_MEAN = "the mean of the tokens"
_PADDED = "pools the padding too"
_FAR_FROM_ONE = 0.1


class Pooled(NamedTuple):
    output: str
    way: str
    """What it takes, as a sentence says it."""
    padding: str | None
    """What it does wrong with padding, if anything."""
    vectors: Array


def guesses(batch: Batch) -> Iterator[Guess]:
    poolings = list(_poolings(batch))
    for name, values in batch.pairs[0].expected.items():
        if not is_float(values) or values.size < 2:
            continue
        if known := _plainly(batch, name, poolings):
            own, is_unit = known
            for other in poolings:
                for unit in (is_unit, not is_unit):
                    causes = _causes(own, other) + _lengths(is_unit, unit)
                    if causes:
                        yield Guess(causes, partial(_as_part, name, other.vectors, unit))
            return
    yield from _behind_a_head(batch, poolings)


def _plainly(batch: Batch, name: str, poolings: list[Pooled]) -> tuple[Pooled, bool] | None:
    """The reference's pooling, where that is its answer, and whether it has unit length."""
    for pooled in poolings:
        for is_unit in (False, True):
            if _is_reference(batch, _as_part(name, pooled.vectors, is_unit)):
                return pooled, is_unit
    return None


def _behind_a_head(batch: Batch, poolings: list[Pooled]) -> Iterator[Guess]:
    """If every token is one vector, any pooling gives that, and the head then works on it."""

    def replay(pooled: Pooled) -> list[Tensors] | None:
        shape = batch.float_outputs()[pooled.output].shape
        return batch.answers_to({pooled.output: np.broadcast_to(pooled.vectors[:, None], shape)})

    def rescaled(pooled: Pooled | None, to_unit: bool) -> list[Tensors]:
        rows = (replay(pooled) or []) if pooled else [pair.expected for pair in batch.pairs]
        ports = (pair.actual for pair in batch.pairs)
        return list(map(partial(_rescaled, to_unit=to_unit), rows, ports))

    of_tokens = [pooled for pooled in poolings if "token" in pooled.way]
    has_floats = any(map(is_float, batch.pairs[0].expected.values()))
    own = next((one for one in of_tokens if _is_reference(batch, replay(one))), None)
    others = [one for one in of_tokens if own and one.output == own.output and has_floats]
    for other in others:
        if own and (causes := _causes(own, other)):
            yield Guess(causes, partial(replay, other))
    for to_unit in (True, False):
        lengths = _lengths(not to_unit, to_unit)
        yield Guess(lengths, partial(rescaled, None, to_unit))
        for other in others:
            if own and (causes := _causes(own, other)):
                yield Guess(causes + lengths, partial(rescaled, other, to_unit))


def _rescaled(parts: Tensors, port: Tensors, to_unit: bool) -> Tensors:
    """A head's length before it was normalized cannot be seen, so the port's stands in for it."""
    found = {}
    for name, values in parts.items():
        if is_float(values) and values.size > 1 and values.shape == port.get(name, values).shape:
            own, other = _length(values), _length(port.get(name, values))
            if to_unit:
                found[name] = values / own
            elif np.allclose(own, 1, atol=1e-3) and (np.abs(other - 1) > _FAR_FROM_ONE).all():
                found[name] = values * other
    return found


def _length(vectors: Array) -> Array:
    return np.asarray(np.linalg.norm(vectors, axis=-1, keepdims=True))


def _as_part(name: str, vectors: Array, is_unit: bool) -> list[Tensors]:
    if is_unit:
        vectors = vectors / np.maximum(_length(vectors), np.finfo(float).tiny)
    return [{name: vector} for vector in vectors]


def _is_reference(batch: Batch, rows: list[Tensors] | None) -> bool:
    return rows is not None and all(
        name in pair.expected and is_close(values, pair.expected[name], batch.precision)
        for pair, parts in zip(batch.pairs, rows, strict=True)
        for name, values in parts.items()
    )


def _causes(own: Pooled, other: Pooled) -> Causes:
    causes = []
    if (own.output, own.way) != (other.output, other.way):
        ways = [one.way for one in (other, own)]
        if own.output != other.output:
            ways = [f"{one.way} of {called(one.output)}" for one in (other, own)]
        summary = f"the port takes {ways[0]}, and Python takes {ways[1]}; pool as Python does"
        causes.append(Cause("pooling-differs", summary))
    elif own.padding and not other.padding:
        summary = f"Python {own.padding}, and the port leaves it out; do the same on both sides"
        causes.append(Cause("pooling-differs", summary))
    if other.padding and not own.padding:
        fix = "use only the tokens whose attention mask is 1"
        summary = f"the port {other.padding}, and Python leaves the padding out; {fix}"
        causes.append(Cause("mask-ignored", summary))
    return tuple(causes)


def _lengths(is_unit: bool, is_port_unit: bool) -> Causes:
    if is_unit == is_port_unit:
        return ()
    summary = "the port scales each vector to length 1, and Python does not; leave that out"
    if is_unit:
        summary = (
            "Python scales each vector to length 1, and the port does not; "
            "divide it by the root of its sum of squares"
        )
    return (Cause("unit-length-differs", summary),)


def _poolings(batch: Batch) -> Iterator[Pooled]:
    for name, values in batch.float_outputs().items():
        if values.ndim == 3 and values.shape[1] > 1:
            mask = _mask(batch.answered.inputs, values.shape[:2])
            for way, vectors in _ways(values, mask):
                yield Pooled(name, way, None, vectors)
            if not mask.all():
                for way, vectors in _ways(values, np.ones_like(mask)):
                    yield Pooled(name, way, _PADDED, vectors)
                counts = mask.sum(axis=1, keepdims=True)
                sums = (values * mask[..., None]).sum(axis=1)
                yield Pooled(name, _MEAN, "divides by the padded length", sums / mask.shape[1])
                yield Pooled(name, _MEAN, "adds the padding to its sum", values.sum(1) / counts)
        yield Pooled(name, "the values", None, values)


def _ways(tokens: Array, mask: Array) -> Iterator[tuple[str, Array]]:
    rows, ranks = np.arange(len(tokens)), mask.cumsum(axis=1) * mask
    counts = mask.sum(axis=1, keepdims=True)

    def mean(weights: Array) -> Array:
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1)
        return np.asarray(np.einsum("rt,rtd->rd", weights.astype(float), tokens) / total)

    yield _MEAN, mean(mask)
    yield "the first token", tokens[rows, mask.argmax(axis=1)]
    yield "the last token", tokens[rows, ranks.argmax(axis=1)]
    yield "the maximum over the tokens", np.where(mask[..., None], tokens, -np.inf).max(axis=1)
    yield "the sum of the tokens", mean(mask) * counts
    yield "the sum of the tokens over the root of their number", mean(mask) * np.sqrt(counts)
    yield "the mean of the tokens, weighted by position", mean(ranks)
    yield "the mean of the tokens after the first", mean(ranks > 1)
    yield "the mean of the tokens between the first and last", mean((ranks > 1) & (ranks < counts))


def _mask(inputs: Tensors, shape: tuple[int, ...]) -> Array:
    """An input of ones and zeros for each token. Token types are such too, so names come first."""
    for name in sorted(inputs, key=lambda name: "mask" not in name.lower()):
        if inputs[name].size == np.prod(shape) and np.isin(inputs[name], (0, 1)).all():
            mask = inputs[name].reshape(shape).astype(bool)
            if "mask" in name.lower() or (mask.any(axis=1).all() and "type" not in name.lower()):
                return mask
    return np.ones(shape, bool)
