"""Recurrent layers: the GRU, the LSTM and the simple one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.numerics.noise import Noise
from interop.ops.activation import ACTIVATIONS, Activation
from interop.ops.attention import UNMASKED
from interop.ops.primitives import rounding_as

Cell = Literal["GRU", "LSTM", "RNN"]
Part = Literal["sequence", "last", "h", "c"]
Unpacked = tuple[Array, Array, Array, Array]
"""The kernel, the recurrent kernel and the bias of each, in Keras's layout."""

KERAS_ORDERS: dict[Cell, str] = {"GRU": "zrh", "LSTM": "ifco", "RNN": "h"}
_OTHER_LSTM_ORDERS = ("ifco", "iofc", "icfo", "ifoc", "fioc", "fico")
_GATES = ("sigmoid", "hard_sigmoid", "Keras 2's hard_sigmoid")
_affine = rounding_as("product", lambda x, kernel, bias: [x @ kernel + bias])


def from_rows(cell: Cell, order: str, kernel: Array, recurrent: Array, *biases: Array) -> Unpacked:
    """From weights whose rows are the gates in this order, as PyTorch and ONNX keep them."""
    by_gate = np.arange(len(kernel)).reshape(len(order), -1)
    rows = by_gate[[order.index(gate) for gate in KERAS_ORDERS[cell]]].ravel()
    first, second = biases or np.zeros((2, len(kernel)))
    return kernel[rows].T, recurrent[rows].T, first[rows], second[rows]


@dataclass(frozen=True, eq=False)
class Gates(Operation):
    """The weights of a GRU or LSTM."""

    order: str
    """A letter for each gate: `zrh` is Keras's GRU, and `ifco` its LSTM."""
    weights: tuple[tuple[str, int, int], ...]
    """Each tensor, the axis that its gates lie along, and how many sets of them that holds."""

    def is_in(self, span: Span) -> bool:
        return self.layer in span.layers and self.weights[0][0] in span.tensors

    def faults(self, context: FaultContext) -> Faults:
        own, seen = self.order, {tuple(range(len(self.order)))}
        for other in [own[1] + own[0] + own[2]] if len(own) == 3 else _OTHER_LSTM_ORDERS:
            for stored, read, places in (
                (own, other, tuple(map(other.index, own))),
                (other, own, tuple(map(own.index, other))),
            ):
                if places not in seen:
                    seen.add(places)
                    summary = (
                        f"reads its gates in the order {', '.join(read)}, from weights in the "
                        f"order {', '.join(stored)}; reorder the weights"
                    )
                    reordered = partial(self._reordered, places)
                    yield Fault("gate-order-differs", str(places), summary, reordered)

    def _reordered(self, places: tuple[int, ...]) -> list[Node]:
        def reorder(axis: int, sets: int, weights: Array) -> Array:
            index = np.arange(weights.shape[axis]).reshape(sets, len(places), -1)[:, places]
            return weights.take(index.ravel(), axis)

        nodes = []
        for name, axis, sets in self.weights:
            nodes += edit([name], partial(reorder, axis, sets))()
        return nodes


@dataclass(frozen=True, eq=False)
class Recurrence(Operation):
    """One direction of a layer."""

    x: str
    outputs: dict[Part, str]
    weights: tuple[str, ...]
    unpack: Callable[..., Unpacked]
    """It takes the `weights`."""
    cell: Cell
    resets_after: bool = True
    gate: str = "sigmoid"
    """An activation's name, as are the next two."""
    activation: str = "tanh"
    state_activation: str | None = None
    """An LSTM's last one, if that is another."""
    time_first: bool = False
    backwards: bool = False
    """It reads the steps last first, and gives its sequence in the order read."""
    initial: tuple[str | None, ...] = ()
    mask: str | None = None
    zeroes_masked: bool = False

    def is_in(self, span: Span) -> bool:
        return not span.computed.isdisjoint(self.outputs.values())

    def node(self) -> Node:
        inputs = tuple(filter(None, (self.x, *self.weights, *self.initial, self.mask)))
        compute = partial(self._compute, inputs)
        return Node(inputs, tuple(self.outputs.values()), compute, self.layer)

    def faults(self, context: FaultContext) -> Faults:
        def fault(id: str, variant: str, summary: str, other: Recurrence) -> Fault:
            return Fault(id, variant, summary, lambda: [other.node()])

        if not {self.gate, self.activation} <= ACTIVATIONS.keys():
            return
        if self.cell == "GRU":
            port, own = ("before", "after") if self.resets_after else ("after", "before")
            summary = (
                f"applies the reset gate {port} the recurrent product, and the reference {own} it"
            )
            other = replace(self, resets_after=not self.resets_after)
            yield fault("recurrent-form-differs", port, summary, other)
        for gate in _GATES:
            if gate != self.gate and self.cell != "RNN":
                summary = f"has {gate} gates, where the reference has {self.gate}"
                yield fault("recurrent-form-differs", gate, summary, replace(self, gate=gate))
        for name in ("tanh", "relu", "sigmoid", "linear"):
            if name != self.activation:
                summary = f"has {Activation(name)}, where the reference has {self.activation}"
                other = replace(self, activation=name, state_activation=None)
                yield fault("activation-differs", f"recurrent {name}", summary, other)
        if self.mask:
            yield fault("mask-ignored", "", UNMASKED, replace(self, mask=None))

    def _compute(
        self, names: tuple[str, ...], inputs: Sequence[Array], noise: Noise | None
    ) -> list[Array]:
        given = dict(zip(names, inputs, strict=True))
        kernel, recurrent, bias, second_bias = self.unpack(*(given[name] for name in self.weights))
        x = given[self.x] if self.time_first else given[self.x].swapaxes(0, 1)
        steps, rows = x.shape[:2]
        blank = np.zeros((rows, len(recurrent)))
        states = [
            given[name].reshape(blank.shape) if name else blank
            for name in (*self.initial, None, None)[:2]
        ]
        mask = given[self.mask].reshape(rows, -1) != 0 if self.mask else np.ones((1, steps), bool)
        [projected], y, sequence = _affine([x, kernel, bias], noise), blank, []
        for step in reversed(range(steps)) if self.backwards else range(steps):
            new = self._step(projected[step], states, recurrent, second_bias, noise)
            new = [noise.stored(state, 2) for state in new] if noise else new
            is_shown = mask[:, step, None]
            states = [np.where(is_shown, *both) for both in zip(new, states, strict=True)]
            y = np.where(is_shown, new[0], 0 if self.zeroes_masked else y)
            sequence.append(y)
        stacked = np.stack(sequence, 0 if self.time_first else 1)
        parts = {"sequence": stacked, "last": y, "h": states[0], "c": states[1]}
        return [parts[part] for part in self.outputs]

    def _step(
        self, x: Array, states: list[Array], kernel: Array, bias: Array, noise: Noise | None
    ) -> list[Array]:
        def squash(name: str, z: Array) -> Array:
            y = ACTIVATIONS[name](z)
            return noise.near_one(y) if noise else y

        h, c = states
        [carried] = _affine([h, kernel, bias], noise)
        if self.cell == "RNN":
            return [squash(self.activation, x + carried), c]
        if self.cell == "LSTM":
            i, f, new, o = np.split(x + carried, 4, 1)
            c = squash(self.gate, f) * c + squash(self.gate, i) * squash(self.activation, new)
            return [squash(self.gate, o) * squash(self.state_activation or self.activation, c), c]
        gates, last = np.s_[..., : 2 * h.shape[1]], np.s_[..., 2 * h.shape[1] :]
        z, r = np.split(squash(self.gate, (x + carried)[gates]), 2, 1)
        if self.resets_after:
            kept = r * carried[last]
        else:
            [kept] = _affine([r * h, kernel[last], bias[last]], noise)
        return [z * h + (1 - z) * squash(self.activation, x[last] + kept), c]


def _sample(cell: Cell) -> Sample:
    weights, rows = ("kernel", "recurrent", "bias", "second_bias"), 4 * len(KERAS_ORDERS[cell])
    unpack = partial(from_rows, cell, KERAS_ORDERS[cell])
    shapes = dict(zip(weights, [(rows, 3), (rows, 4), (rows,), (rows,)], strict=True))
    return Sample(
        Recurrence("", "x", {"sequence": "y"}, weights, unpack, cell), x=(2, 5, 3), **shapes
    )


SAMPLES = {"GRU": _sample("GRU"), "LSTM": _sample("LSTM")}
