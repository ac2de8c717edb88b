"""Finds activations, normalizations and attention that a converter spelled out in several nodes.

Each converter has its own spelling. So a group of nodes is known by what it computes.
"""

from collections.abc import Iterator
from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx import formulas
from interop.frontends.onnx.call import Call
from interop.frontends.onnx.operators import MOVES
from interop.frontends.onnx.trace import Trace
from interop.graph import operations as ops
from interop.graph.activations import Activation, sigmoid

_ARITHMETIC = {"Add", "Cast", "Div", "Identity", "Mul", "Neg", "Pow", "Reciprocal", "Sqrt", "Sub"}
_CURVES = {
    "Clip",
    "Erf",
    "Gelu",
    "LeakyRelu",
    "Max",
    "Min",
    "Relu",
    "Sigmoid",
    "Softplus",
    "Swish",
    "Tanh",
}
_MEANS = {"GlobalAveragePool", "ReduceMean"}
_Z = np.linspace(-8, 8, 33) + 0.1
_ACTIVATIONS = {
    "relu": np.maximum(_Z, 0),
    "relu6": np.clip(_Z, 0, 6),
    "tanh": np.tanh(_Z),
    "sigmoid": sigmoid(_Z),
    "softplus": np.logaddexp(0, _Z),
    "silu": _Z * sigmoid(_Z),
    "gelu": formulas.gelu(_Z, False),
    "gelu's tanh form": formulas.gelu(_Z, True),
}
_LONGEST = 24


def by_output(trace: Trace) -> dict[str, list[ops.Operation]]:
    found: dict[str, list[ops.Operation]] = {}
    inside = set[str]()
    for x in trace.shapes:
        if x in trace.varying and x in trace.floats and x not in inside:
            for find in (_activation, _normalization):
                if between := find(x, trace, found):
                    inside.update(between[:-1])
    return found


def _following(x: str, trace: Trace, kinds: set[str], scalars_only: bool) -> list[str]:
    """The tensors that nodes of these kinds compute from `x` and constants, in order."""
    found = [x]
    for tensor in found:
        for call in trace.readers[tensor]:
            others = [it for it in call.inputs if it and it not in found]
            if call.kind in kinds and call.outputs[0] not in found and len(found) < _LONGEST:
                fixed = trace.varying.isdisjoint(others)
                if fixed and not (scalars_only and any(trace.scalar(it) is None for it in others)):
                    found.append(call.outputs[0])
    return found[1:]


def _between(x: str, output: str, trace: Trace) -> list[str]:
    found = [output]
    for tensor in found:
        inputs = dict.fromkeys(trace.producers[tensor].inputs)
        found += [it for it in inputs if it in trace.varying and it != x and it not in found]
    return found[::-1]


def _activation(x: str, trace: Trace, found: dict[str, list[ops.Operation]]) -> list[str]:
    following = _following(x, trace, _ARITHMETIC | _CURVES, scalars_only=True)
    known, best = {x: _Z}, None
    for tensor in following:
        if tensor in trace.floats and tensor not in found:
            activation = _known_curve(trace.value(tensor, known).ravel())
            # A later one is the same curve only if it adds nothing, as a second ReLU does.
            if activation and (best is None or activation != best[1]):
                best = tensor, activation
    if best is None:
        return []
    output, activation = best
    found[output] = [ops.Nonlinearity(trace.producers[output].name, x, output, activation)]
    return _between(x, output, trace)


def _known_curve(y: Array) -> Activation | None:
    for name, values in _ACTIVATIONS.items():
        if np.allclose(y, values, rtol=1e-6, atol=1e-6):
            return Activation(name)
    slope = float(y[0] / _Z[0])
    if 0 < slope < 1 and np.allclose(y, np.maximum(_Z, slope * _Z), rtol=1e-9, atol=0):
        return Activation("leaky_relu", slope)
    return None


def _normalization(x: str, trace: Trace, found: dict[str, list[ops.Operation]]) -> list[str]:
    following = _following(x, trace, {*_ARITHMETIC, *_MEANS, "Max"}, scalars_only=False)
    calls = [trace.producers[it] for it in following]
    means = [it for it in calls if it.kind in _MEANS]
    roots = [trace.producers.get(it.inputs[0]) for it in calls if it.kind == "Sqrt"]
    if not means or not roots or roots[0] is None or roots[0].kind != "Add":
        return []
    epsilons = [it for it in map(trace.scalar, roots[0].inputs) if it is not None]
    shape, reduced = trace.shapes[x], trace.shapes[means[0].outputs[0]]
    if not epsilons or len(shape) != len(reduced):
        return []
    axes = tuple(axis for axis, size in enumerate(shape) if reduced[axis] != size)
    features = tuple(shape[it] for it in axes)
    known = {x: np.random.default_rng(0).normal(1, 1, shape)}
    plain = {it: formulas.standardized(known[x], axes, epsilons[0], it) for it in (True, False)}
    for output in reversed([it for it in following if trace.shapes[it] == shape]):
        between = _between(x, output, trace)
        weights = {
            call.kind: it
            for call in map(trace.producers.__getitem__, between)
            for it in call.inputs
            if it and it not in trace.varying and trace.shapes[it] == features
            if call.kind in ("Add", "Mul", "Sub") and axes[-1:] == (len(shape) - 1,)
        }
        scale, offset = weights.get("Mul"), weights.get("Add") or weights.get("Sub")
        for centres, y in plain.items():
            y = y * (trace.value(scale, {}) if scale else 1)
            y = y + (trace.value(offset, {}) if offset else 0)
            if np.allclose(trace.value(output, known), y, rtol=1e-9, atol=1e-9):
                name = trace.producers[output].name
                found[output] = [
                    ops.Weights(name, (scale,) if scale else (), (offset,) if offset else ()),
                    ops.Normalization(
                        name, x, output, axes, axes, epsilons[0], scale, offset, centres=centres
                    ),
                ]
                return between
    return []


def attention(softmax: Call, trace: Trace) -> Iterator[ops.Operation]:
    """The masks and the scale between a product of queries and keys, and their softmax."""
    tensor, scale = softmax.inputs[0], 1.0
    while True:
        tensor, factor = _unscaled(tensor, trace)
        scale *= factor
        call = trace.producers.get(tensor)
        if call is None or call.kind not in ("Add", "Mul", "Where"):
            break
        sides = call.inputs[-2:]
        scores = [it for it in sides if it in trace.weighted and it in trace.varying]
        if len(scores) != 1:
            return
        tensor, other = scores[0], sides[sides[0] == scores[0]]
        if call.kind == "Where":
            yield ops.Mask(softmax.name, call.inputs[0], float(tensor == sides[0]))
        elif call.kind == "Mul" and other not in trace.weighted:
            yield ops.Mask(softmax.name, other, 1.0)
        elif call.kind == "Mul":
            return
        elif other not in trace.weighted or _hides(trace.constant(other)):
            yield ops.Mask(softmax.name, other, 0.0)
    if call and call.kind in ("Einsum", "MatMul") and trace.varying.issuperset(call.inputs):
        scale *= prod(_unscaled(it, trace)[1] for it in call.inputs)
        shape = trace.shapes[softmax.inputs[0]]
        heads = shape[1] if len(shape) == 4 else 1
        yield ops.AttentionScale(
            softmax.name, tensor, trace.shapes[call.inputs[0]][-1], heads, scale
        )


def _hides(added: Array | None) -> bool:
    return added is not None and bool(((added == 0) | (added <= -1e4)).all())


def _unscaled(tensor: str, trace: Trace) -> tuple[str, float]:
    """What it is before it is moved and multiplied by numbers, and their product."""
    scale = 1.0
    while call := trace.producers.get(tensor):
        numbers = [trace.scalar(it) for it in call.inputs] if call.kind in ("Div", "Mul") else []
        if call.kind in MOVES:
            tensor = call.inputs[0]
        elif numbers and numbers[1]:
            tensor, scale = call.inputs[0], scale * numbers[1] ** (1 if call.kind == "Mul" else -1)
        elif call.kind == "Mul" and numbers[0]:
            tensor, scale = call.inputs[1], scale * numbers[0]
        else:
            break
    return tensor, scale
