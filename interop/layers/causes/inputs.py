"""Faults between the inputs that a port recorded and its first layer."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator
from interop.graph.faults import Fault, edit
from interop.matching.images import channel_axis, misreadings
from interop.numerics.measured import distances

_IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_NORMALIZATIONS = {
    "x / 127.5 − 1": (np.array(127.5), np.array(127.5)),
    "2x − 1": (np.array(0.5), np.array(0.5)),
    "ImageNet's mean and deviation": _IMAGENET,
    "ImageNet's mean and deviation, times 255": (255 * _IMAGENET[0], 255 * _IMAGENET[1]),
    "ImageNet's mean alone": (np.array([103.939, 116.779, 123.68]), np.array(1.0)),
}


def input_faults(name: str, tensor: str, values: Array, several: bool) -> Iterator[Fault]:
    def fault(id: str, summary: str, function: partial[Array]) -> Fault:
        return Fault(id, name + summary, summary, edit([tensor], function))

    for filler in (0, 1) if several else ():
        if (values != filler).any():
            summary = f"the port's model uses {filler}s in place of the input {name!r}; feed it"
            yield fault("input-missing", summary, partial(np.full_like, fill_value=filler))
    if values.dtype.kind != "f":
        return
    for misreading in misreadings(values.shape[1:]):
        yield fault(misreading.id, misreading.summary, partial(_reordered, misreading.order))
    for how, factor in (("divides its inputs by", 1 / 255), ("multiplies its inputs by", 255.0)):
        summary = f"the port {how} 255, and the reference does not"
        yield fault("data-scaled", summary, partial(np.multiply, factor))
    if (axis := channel_axis(values.shape[1:])) is not None:
        for how, constants in _NORMALIZATIONS.items():
            if constants[0].size in (1, values.shape[1 + axis]):
                mean, spread = (constant.reshape(-1, *[1] * (2 - axis)) for constant in constants)
                summary = f"the port normalizes its inputs by {how}, and the reference does not"
                yield fault(
                    "data-normalized", summary, partial(_affine, 1 / spread, -mean / spread)
                )
                summary = f"the port leaves out the normalization of its inputs by {how}"
                yield fault("data-normalized", summary, partial(_affine, spread, mean))


def narrowed(fault: Fault, evaluator: Evaluator, layer: str) -> Fault:
    """An input is not missing if an earlier record shows it. Only this layer ignores it."""
    if fault.id != "input-missing":
        return fault
    (node,) = fault.overrides()
    (tensor,), without = node.outputs, evaluator.fork([node])
    if not any(_needs(pin, tensor, evaluator, without) for pin in evaluator.pins):
        return fault
    name = next(name for name, own in evaluator.graph.inputs.items() if own == tensor)
    values, filler = evaluator.value(tensor), int(without.value(tensor).flat[0])
    if np.isin(values, (0, 1)).all() and (filler or values.dtype == bool):
        summary = f"ignores the mask {name!r}, which earlier layers use; leave the padding out"
        return replace(fault, id="mask-ignored", summary=summary, layer=layer)
    summary = f"uses {filler}s in place of the input {name!r}, which earlier layers get"
    return replace(fault, summary=summary, layer=layer)


def _needs(pin: str, tensor: str, evaluator: Evaluator, without: Evaluator) -> bool:
    """Whether a record is far nearer to what the input gives than to what a constant does."""
    if tensor not in evaluator.span(pin).tensors:
        return False
    record = evaluator.value(pin)
    near, far = (distances(side.computed(pin), record).sum() for side in (evaluator, without))
    return bool(near < far / 10)


def _reordered(order: Array, x: Array) -> Array:
    return x.reshape(len(x), -1)[:, order].reshape(x.shape)


def _affine(factor: Array, shift: Array, x: Array) -> Array:
    return x * factor + shift
