"""ONNX's GRU, LSTM and RNN, as one `Recurrence` for each direction."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.graph.graph import Node
from interop.graph.operation import Operation
from interop.ops.primitives import rounding_as
from interop.ops.recurrence import Gates, Part, Recurrence, Unpacked, from_rows

ORDERS = {"GRU": "zrh", "LSTM": "iofc", "RNN": "h"}
_USUAL = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}
_FUNCTIONS = {name: name for name in ("sigmoid", "tanh", "relu")}
_FUNCTIONS["hardsigmoid"] = "Keras 2's hard_sigmoid"
_PARTS: tuple[Part, ...] = ("sequence", "h", "c")


def nodes(call: Call) -> list[Node]:
    _require_usual(call)
    directions, found = _directions(call), []
    time = 1 if call.get("layout") else 0
    for number, direction in enumerate(directions):
        own_state = rounding_as("exact", partial(_own_state, number, time))
        for given, own in zip(call.inputs[5:7], direction.initial, strict=False):
            if own:
                found.append(Node((given,), (own,), own_state, call.name, only_moves=True))
        if direction.mask:
            steps = rounding_as("exact", lambda x, n: [np.arange(x.shape[time]) < n[:, None]])
            found.append(Node((direction.x, call.inputs[4]), (direction.mask,), steps, call.name))
        found.append(direction.node())
    for part, output in zip(_PARTS, call.outputs, strict=False):
        if output:
            parts = tuple(direction.outputs[part] for direction in directions)
            stack = rounding_as("exact", partial(_stacked, directions, part))
            found.append(Node(parts, (output,), stack, call.name, only_moves=True))
    return found


def operations(call: Call) -> Iterator[Operation]:
    directions = _directions(call)
    if call.kind != "RNN":
        sets = zip(directions[0].weights, (1, 1, 2), strict=False)
        yield Gates(call.name, ORDERS[call.kind], tuple((name, 1, count) for name, count in sets))
    yield from directions


def _require_usual(call: Call) -> None:
    unusual = [name for name in ("clip", "input_forget") if call.get(name)]
    if call.input(7):
        unusual.append("peepholes")
    unusual += [name for name in _functions(call) if name not in _FUNCTIONS]
    for name, usual in (("activation_alpha", 0.2), ("activation_beta", 0.5)):
        if not np.allclose(call.get(name, []), usual):
            unusual.append(name)
    if unusual:
        raise NotImplementedError(f"with {unusual[0]}")


def _functions(call: Call) -> list[str]:
    """Of one direction after the other."""
    return [name.lower() for name in call.get("activations") or _USUAL[call.kind] * 2]


def _directions(call: Call) -> list[Recurrence]:
    count = 2 if call.get("direction") == "bidirectional" else 1
    return [_direction(call, number) for number in range(count)]


def _direction(call: Call, number: int) -> Recurrence:
    cell: Any = call.kind
    count = len(_USUAL[cell])
    functions = [_FUNCTIONS[name] for name in _functions(call)[number * count :][:count]]
    prefix = f"{next(filter(None, call.outputs))}/direction {number}/"
    return Recurrence(
        call.name,
        call.inputs[0],
        outputs={part: prefix + part for part in _PARTS[: 3 if cell == "LSTM" else 2]},
        weights=tuple(filter(None, call.inputs[1:4])),
        unpack=partial(_unpacked, cell, number),
        cell=cell,
        resets_after=bool(call.get("linear_before_reset")),
        gate=functions[0],
        activation=functions[0 if cell == "RNN" else 1],
        state_activation=functions[-1],
        time_first=not call.get("layout"),
        backwards=number == 1 or call.get("direction") == "reverse",
        initial=(call.input(5) and f"{prefix}initial h", call.input(6) and f"{prefix}initial c"),
        mask=call.input(4) and f"{prefix}mask",
        zeroes_masked=True,
    )


def _unpacked(cell: Any, number: int, *weights: Array) -> Unpacked:
    kernel, recurrent, *biases = (both[number] for both in weights)
    return from_rows(cell, ORDERS[cell], kernel, recurrent, *np.reshape(biases, (-1, len(kernel))))


def _own_state(number: int, axis: int, states: Array) -> list[Array]:
    return [states.take(number, axis)]


def _stacked(directions: list[Recurrence], part: Part, *values: Array) -> list[Array]:
    time = 0 if directions[0].time_first else 1
    if part != "sequence":
        return [np.stack(values, time)]
    pairs = zip(directions, values, strict=True)
    return [np.stack([np.flip(y, time) if own.backwards else y for own, y in pairs], time + 1)]
