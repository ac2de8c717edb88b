"""Turns ONNX nodes into a graph's nodes, with the branches and loops inside them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache, partial
from itertools import count

import numpy as np
import onnx

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.frontends.onnx import casts, definitions, operators, recurrent
from interop.frontends.onnx.call import Call, Types, calls, stored, widened
from interop.graph.graph import Node
from interop.numerics.noise import Compute, Noise
from interop.onnx_tools.structure import RANDOM

MOST_ROUNDS = 100_000


def nodes(call: Call) -> list[Node]:
    """Raises InputError, and so may each node's `compute`."""
    if call.kind.startswith(RANDOM):
        raise InputError(f"{call} draws random numbers, so no port can be compared with it")
    with _blaming(call):
        if call.kind in recurrent.ORDERS:
            found = recurrent.nodes(call)
        elif call.kind in _CONTROL:
            found = [_control(call)]
        else:
            inputs, outputs = (tuple(filter(None, side)) for side in (call.inputs, call.outputs))
            compute = operators.compute(call) or _by_definition(call)
            moves = call.kind in operators.MOVES and not casts.narrows(call)
            jumps, form = operators.jumps(call), operators.form(call)
            found = [Node(inputs, outputs, compute, call.name, moves, jumps, form)]
    return [replace(node, compute=partial(_guarded, call, node.compute)) for node in found]


@contextmanager
def _blaming(call: Call) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except NotImplementedError as error:
        remedy = "; give the model from before it was quantized"
        detail = remedy if _is_quantized(call) else f" {error}"
        raise InputError(f"{call} cannot be computed in float64{detail}".rstrip()) from None
    except Exception as error:  # Operators raise whatever NumPy does.
        reason = " ".join(str(error.__cause__ or error).split())[:300]
        raise InputError(f"{call} fails: {reason}") from None


def _guarded(
    call: Call, compute: Compute, inputs: Sequence[Array], noise: Noise | None
) -> Sequence[Array]:
    with _blaming(call), np.errstate(all="ignore"):
        return compute(inputs, noise)


class _Body:
    """A graph inside a node."""

    def __init__(self, graph: onnx.GraphProto, opset: int, types: Types) -> None:
        self.constants = {name: widened(values) for name, values in stored(graph).items()}
        self.inputs = [tensor.name for tensor in graph.input]
        self.outputs = [tensor.name for tensor in graph.output]
        self.nodes = [node for call in calls(graph, opset, types) for node in nodes(call)]
        own = {*self.constants, *self.inputs}.union(*(node.outputs for node in self.nodes))
        read = [*(name for node in self.nodes for name in node.inputs), *self.outputs]
        self.captured = [name for name in read if name not in own]

    def __call__(self, scope: Tensors, inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
        values = scope | self.constants | dict(zip(self.inputs, inputs, strict=True))
        for node in self.nodes:
            results = node.compute([values[name] for name in node.inputs], noise)
            values.update(zip(node.outputs, results, strict=True))
        return [values[name] for name in self.outputs]


def _by_definition(call: Call) -> Compute:
    """Each of the simpler operators that the standard defines it by rounds in its own way."""
    if definitions.schema(call) is None or _is_quantized(call):
        raise NotImplementedError

    @lru_cache(maxsize=4)
    def body(signature: definitions.Signature) -> _Body:
        return _Body(*definitions.definition(call, signature), Types())

    def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
        return body(definitions.signature_of(call, inputs))({}, inputs, noise)

    return compute


def _is_quantized(call: Call) -> bool:
    return any(word in call.kind for word in ("uantize", "QLinear", "Integer", "NBits"))


def _control(call: Call) -> Node:
    bodies = {
        attribute.name: _Body(attribute.g, call.opset, call.types)
        for attribute in call.proto.attribute
        if attribute.HasField("g")
    }
    captured = (name for body in bodies.values() for name in body.captured)
    names = tuple(dict.fromkeys([*filter(None, call.inputs), *captured]))

    def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
        results = _CONTROL[call.kind](call, bodies, dict(zip(names, inputs, strict=True)), noise)
        return [result for name, result in zip(call.outputs, results, strict=False) if name]

    jumps = any(node.jumps for body in bodies.values() for node in body.nodes)
    return Node(names, tuple(filter(None, call.outputs)), compute, call.name, jumps=jumps)


def _if(call: Call, bodies: dict[str, _Body], scope: Tensors, noise: Noise | None) -> list[Array]:
    branch = "then_branch" if scope[call.inputs[0]].item() else "else_branch"
    return bodies[branch](scope, [], noise)


def _loop(call: Call, bodies: dict[str, _Body], scope: Tensors, noise: Noise | None) -> list[Array]:
    rounds = scope[call.inputs[0]].item() if call.inputs[0] else np.inf
    going = scope[call.inputs[1]] if call.inputs[1] else np.array(True)
    states, scans = [scope[name] for name in call.inputs[2:]], []
    for step in count():
        if step >= rounds or (call.inputs[1] and not going.item()):
            break
        if step == MOST_ROUNDS:
            raise ValueError(f"it has not ended after {MOST_ROUNDS:,} rounds")
        going, *results = bodies["body"](scope, [np.array(step), going, *states], noise)
        states, scanned = results[: len(states)], results[len(states) :]
        scans.append(scanned)
    empty = [np.zeros(0)] * len(call.outputs)
    return [*states, *(map(np.stack, zip(*scans, strict=True)) if scans else empty)]


def _scan(call: Call, bodies: dict[str, _Body], scope: Tensors, noise: Noise | None) -> list[Array]:
    if call.opset < 9:
        raise NotImplementedError("before opset 9")

    def layouts(side: str, count: int) -> Iterator[tuple[int, int]]:
        """The axis of each scanned tensor, and its step: -1 for backwards."""
        axes, directions = (
            call.get(f"scan_{side}_{setting}", [0] * count) for setting in ("axes", "directions")
        )
        return ((axis, -1 if back else 1) for axis, back in zip(axes, directions, strict=True))

    values, count = [scope[name] for name in call.inputs], call.get("num_scan_inputs")
    states, scans = values[:-count], []
    inputs = zip(values[-count:], layouts("input", count), strict=True)
    sequences = [np.moveaxis(x, axis, 0)[::step] for x, (axis, step) in inputs]
    for slices in zip(*sequences, strict=True):
        results = bodies["body"](scope, [*states, *map(np.asarray, slices)], noise)
        states, scanned = results[: len(states)], results[len(states) :]
        scans.append(scanned)
    outputs = zip(zip(*scans, strict=True), layouts("output", len(scans[0])), strict=True)
    return [*states, *(np.stack(rounds[::step], axis) for rounds, (axis, step) in outputs)]


_CONTROL = {"If": _if, "Loop": _loop, "Scan": _scan}
