"""ONNX's GRU, LSTM and RNN, as one node for each direction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np

from interop.base.arrays import Array
from interop.frontends.onnx.call import Call
from interop.graph.activations import sigmoid
from interop.graph.graph import Node
from interop.graph.operations import Gates, Operation, Recurrence
from interop.numerics.noise import Noise, rounding_as

ORDERS = {"GRU": "zrh", "LSTM": "iofc", "RNN": "h"}
_KERAS_ORDERS = {"GRU": "zrh", "LSTM": "ifco", "RNN": "h"}
_USUAL = {"GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"], "RNN": ["Tanh"]}
_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "sigmoid": sigmoid,
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "hardsigmoid": lambda z: np.clip(0.2 * z + 0.5, 0, 1),
}
_product = rounding_as("product", lambda x, kernel, bias: [x @ kernel + bias])


class Direction:
    def __init__(self, call: Call, number: int) -> None:
        self.call, self.number = call, number
        self.time_first = not call.get("layout")
        self.backwards = number == 1 or call.get("direction") == "reverse"
        count = len(_USUAL[call.kind])
        stated = call.get("activations") or _USUAL[call.kind] * 2
        self.functions = [it.lower() for it in stated[number * count :][:count]]
        prefix = f"{next(filter(None, call.outputs))}/direction {number}/"
        parts: list[Literal["sequence", "h", "c"]] = ["sequence", "h", "c"]
        self.outputs = {it: prefix + it for it in parts[: 3 if call.kind == "LSTM" else 2]}
        self.weights = tuple(filter(None, map(call.input, (1, 2, 3))))
        self.initial = {
            prefix + f"initial {it}": given
            for it, place in (("h", 5), ("c", 6))
            if (given := call.input(place))
        }
        self.mask = prefix + "mask" if call.input(4) else None

    def nodes(self) -> list[Node]:
        call, x = self.call, self.call.inputs[0]
        axis = 0 if self.time_first else 1
        own = rounding_as("exact", lambda state: [state.take(self.number, axis)])
        nodes = [Node((given,), (it,), own, call.name, True) for it, given in self.initial.items()]
        inputs = (x, *self.weights, *self.initial)
        if self.mask:
            steps = rounding_as("exact", lambda x, n: [np.arange(x.shape[axis]) < n[:, None]])
            nodes.append(Node((x, call.inputs[4]), (self.mask,), steps, call.name))
            inputs += (self.mask,)
        return [*nodes, Node(inputs, tuple(self.outputs.values()), self._compute, call.name)]

    def unpack(self, *weights: Array) -> tuple[Array, Array, Array, Array]:
        kernel, recurrent, *rest = (it[self.number] for it in weights)
        biases = np.split(rest[0], 2) if rest else [np.zeros(len(kernel))] * 2
        order = [ORDERS[self.call.kind].index(it) for it in _KERAS_ORDERS[self.call.kind]]
        places = np.arange(len(kernel)).reshape(len(order), -1)[order].ravel()
        return kernel[places].T, recurrent[places].T, biases[0][places], biases[1][places]

    def _compute(self, values: Sequence[Array], noise: Noise | None) -> list[Array]:
        x, *rest = values
        kernel, recurrent, bias, second_bias = self.unpack(*rest[: len(self.weights)])
        x = x if self.time_first else x.swapaxes(0, 1)
        given = iter(rest[len(self.weights) :])
        blank = np.zeros((x.shape[1], len(recurrent)))
        states = [next(given) if self.call.input(it) else blank for it in (5, 6)]
        mask = next(given, np.ones(x.shape[1::-1])).astype(bool)
        [projected], sequence = _product([x, kernel, bias], noise), []
        for step in range(len(x))[:: -1 if self.backwards else 1]:
            new = self._step(projected[step], states, recurrent, second_bias, noise)
            new, shown = [noise.stored(it, 2) for it in new] if noise else new, mask[:, step, None]
            states = [np.where(shown, a, b) for a, b in zip(new, states, strict=True)]
            sequence.append(np.where(shown, states[0], 0))
        return [np.stack(sequence, 0 if self.time_first else 1), *states][: len(self.outputs)]

    def _step(
        self, x: Array, states: list[Array], kernel: Array, bias: Array, noise: Noise | None
    ) -> list[Array]:
        def squash(which: int, z: Array) -> Array:
            y = _FUNCTIONS[self.functions[which]](z)
            return noise.near_one(y) if noise else y

        h, c = states
        [through], n = _product([h, kernel, bias], noise), h.shape[1]
        if self.call.kind == "RNN":
            return [squash(0, x + through), c]
        if self.call.kind == "LSTM":
            i, f, new, o = np.split(x + through, 4, 1)
            c = squash(0, f) * c + squash(0, i) * squash(1, new)
            return [squash(0, o) * squash(2, c), c]
        z, r = np.split(squash(0, (x + through)[:, : 2 * n]), 2, 1)
        if self.call.get("linear_before_reset"):
            kept = r * through[:, 2 * n :]
        else:
            [kept] = _product([r * h, kernel[:, 2 * n :], bias[2 * n :]], noise)
        return [z * h + (1 - z) * squash(1, x[:, 2 * n :] + kept), c]


def nodes(call: Call) -> list[Node]:
    directions = _directions(call)
    unusual = [it for it in ("clip", "input_forget") if call.get(it)]
    if call.input(7):
        unusual.append("peepholes")
    unusual += [it for one in directions for it in one.functions if it not in _FUNCTIONS]
    for name, usual in (("activation_alpha", 0.2), ("activation_beta", 0.5)):
        if not np.allclose(call.get(name, []), usual):
            unusual.append(name)
    if unusual:
        raise NotImplementedError(f"with {unusual[0]}")
    found = [node for it in directions for node in it.nodes()]
    for part, output in zip(directions[0].outputs, call.outputs, strict=False):
        if output:
            parts = tuple(it.outputs[part] for it in directions)
            stack = rounding_as("exact", partial(_stacked, directions, part))
            found.append(Node(parts, (output,), stack, call.name, True))
    return found


def operations(call: Call) -> list[Operation]:
    directions = _directions(call)
    sets = zip(directions[0].weights, (1, 1, 2), strict=False)
    found: list[Operation] = [
        Gates(call.name, ORDERS[call.kind], tuple((w, 1, n) for w, n in sets))
    ]
    for it in directions:
        if "hardsigmoid" not in it.functions and len(set(it.functions[1:])) == 1:
            outputs: dict[Any, str] = dict(it.outputs)
            recurrence = Recurrence(
                call.name,
                call.inputs[0],
                outputs,
                it.weights,
                it.unpack,
                "GRU" if call.kind == "GRU" else "LSTM",
                resets_after=call.kind != "GRU" or bool(call.get("linear_before_reset")),
                gate=it.functions[0],
                activation=it.functions[1],
                time_first=it.time_first,
                backwards=it.backwards,
                initial=tuple(it.initial),
                mask=it.mask,
                zeroes_masked=True,
            )
            if len(it.initial) in (0, len(outputs) - 1):
                found.append(recurrence)
    return found


def _directions(call: Call) -> list[Direction]:
    return [Direction(call, it) for it in range(1 + (call.get("direction") == "bidirectional"))]


def _stacked(directions: list[Direction], part: str, *values: Array) -> list[Array]:
    time = 0 if directions[0].time_first else 1
    if part != "sequence":
        return [np.stack(values, time)]
    pairs = zip(directions, values, strict=True)
    return [np.stack([np.flip(y, time) if it.backwards else y for it, y in pairs], time + 1)]
