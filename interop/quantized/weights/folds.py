"""The steps round a product that a converter can merge into its weights, or into its range."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.graph import Node
from interop.ops.dataflow import Dataflow
from interop.ops.normalization import Normalization
from interop.port_files.quantized import Clamp
from interop.quantized.weights.slips import MovingNormalization

_LONGEST = 12
"""Steps in a chain, with those that only move numbers."""
_FAR = 1e6
_RAMP = np.array([-_FAR, -7.5, -2.5, -0.6, -0.1, 0.1, 0.6, 2.5, 7.5, _FAR])


class Affine(NamedTuple):
    """x × factor + shift. Each is flat, with one number or one for each channel."""

    factor: Array
    shift: Array

    def then(self, later: "Affine") -> "Affine | None":
        """None if the two run along different axes."""
        if len({part.size for part in (*self, *later)} - {1}) > 1:
            return None
        return Affine(self.factor * later.factor, self.shift * later.factor + later.shift)


UNCHANGED = Affine(np.ones(1), np.zeros(1))


class Step(NamedTuple):
    x: str
    output: str
    affine: Affine
    layer: str


class Folds:
    def __init__(self, flow: Dataflow) -> None:
        self._flow = flow
        self._from, self._to = defaultdict[str, list[Step]](list), dict[str, Step]()
        self._clamps = defaultdict[str, list[tuple[Clamp, str]]](list)
        self._moving: dict[str, MovingNormalization] = {}
        """By the tensor that each gives."""
        self.steps = [*self._normalizations(), *filter(None, map(self._step, flow.nodes))]
        for step in self.steps:
            self._from[step.x].append(step)
            self._to.setdefault(step.output, step)
        for node in flow.nodes:
            if (x := self._operand(node)) and (clamp := self._clamp(node, x)):
                self._clamps[x].append((clamp, node.outputs[0]))

    def after(self, tensor: str, start: Affine = UNCHANGED) -> list[Affine]:
        """What each chain of steps from this tensor does. The shortest comes first."""
        return list({_key(own): own for _, own in self._chains(tensor, start)}.values())

    def before(self, tensor: str) -> list[Affine]:
        """The same, of the chains that end in it."""
        found = [UNCHANGED]
        for _ in range(_LONGEST):
            if (step := self._to.get(tensor) or self._padding(tensor)) is None:
                break
            if (longer := step.affine.then(found[-1])) is None:
                break
            found.append(longer)
            tensor = step.x
        if bias := self._bias_before_activation(tensor):
            found += filter(None, [bias.then(found[-1])])
        return list({_key(own): own for own in found}.values())

    def normalization_after(self, tensor: str) -> MovingNormalization | None:
        ends = (end for end, _ in self._chains(tensor, UNCHANGED))
        return next((self._moving[end] for end in ends if end in self._moving), None)

    @property
    def clamped(self) -> list[str]:
        """The tensors that a ReLU or its like reads, in order."""
        return list(self._clamps)

    def clamped_after(self, tensor: str) -> list[str]:
        """Those of them that a chain from this one ends in."""
        return [end for end, _ in self._chains(tensor, UNCHANGED) if end in self._clamps]

    def clamps_of(self, x: str) -> Iterator[Clamp]:
        """The tightest first. A ReLU6 may be a maximum and then a minimum."""
        for first, output in self._clamps[x]:
            for second, _ in self._clamps.get(output, ()):
                yield Clamp(max(first.low, second.low), min(first.high, second.high))
            yield first

    def _chains(self, tensor: str, start: Affine) -> list[tuple[str, Affine]]:
        found = [(tensor, start)]
        for end, so_far in found:
            for step in self._from.get(end, ()) if len(found) < 2 * _LONGEST else ():
                if longer := so_far.then(step.affine):
                    found.append((step.output, longer))
        return found

    def _normalizations(self) -> Iterator[Step]:
        for own in self._flow.graph.operations:
            if isinstance(own, Normalization) and own.uses_moving and own.moving:
                mean, variance = map(self._flat, own.moving)
                scale = self._flat(own.scale) if own.scale else np.ones_like(mean)
                offset = self._flat(own.offset) if own.offset else np.zeros_like(mean)
                moving = MovingNormalization(mean, variance, scale, offset, own.epsilon)
                self._moving[own.output] = moving
                yield Step(own.x, own.output, Affine(moving.factor, moving.shift), own.layer)

    def _flat(self, tensor: str) -> Array:
        return self._flow.value(tensor).astype(np.float64).ravel()

    def _operand(self, node: Node) -> str | None:
        varying = [name for name in node.inputs if name in self._flow.varying]
        return varying[0] if len(varying) == 1 and len(node.outputs) == 1 else None

    def _step(self, node: Node) -> Step | None:
        if node.only_moves and node.inputs and node.inputs[0] in self._flow.varying:
            return Step(node.inputs[0], node.outputs[0], UNCHANGED, node.layer)
        x = self._operand(node)
        if x is None or node.form not in ("add", "multiply", "other"):
            return None
        constants = [self._flow.value(name) for name in self._flow.constants(node)]
        # TensorFlow's BiasAdd has no form, since its axis is a setting.
        is_bias = [(own.ndim, own.dtype.kind) for own in constants] == [(1, "f")]
        if node.form == "other" and not is_bias:
            return None
        if any(values.dtype.kind not in "fiu" for values in constants):
            return None
        shape = (1, *constants[0].shape) if constants else (1,)  # A Python number is no tensor.
        with suppress(InputError):
            at_0, at_1, at_3 = (self._at(node, x, np.full(shape, float(n))) for n in (0, 1, 3))
            if np.isfinite(at_0).all() and np.allclose(at_3 - at_0, 3 * (at_1 - at_0)):
                affine = Affine(_shortest(at_1 - at_0), _shortest(at_0))
                return Step(x, node.outputs[0], affine, node.layer)
        return None

    def _padding(self, tensor: str) -> Step | None:
        """A factor may be moved across one, as across that of TensorFlow's dilated convolution."""
        node = self._flow.producer(tensor)
        if node is None or node.form != "other" or (x := self._operand(node)) is None:
            return None
        constants = self._flow.constants(node)
        if not constants or any(map(self._flow.is_float, constants)):
            return None
        return Step(x, tensor, UNCHANGED, node.layer)

    def _bias_before_activation(self, tensor: str) -> Affine | None:
        """Where a port lacks the activation that gives this tensor, that bias is merged too."""
        node = self._flow.producer(tensor)
        step = (
            self._to.get(self._operand(node) or "") if node and node.form == "pointwise" else None
        )
        return step.affine if step and np.allclose(step.affine.factor, 1) else None

    def _clamp(self, node: Node, x: str) -> Clamp | None:
        constants = (self._flow.value(name) for name in self._flow.constants(node))
        if node.form != "pointwise" or node.jumps or any(own.size != 1 for own in constants):
            return None
        with suppress(InputError):
            y = self._at(node, x, _RAMP)
            is_clipped = y.shape == _RAMP.shape and np.array_equal(y, np.clip(_RAMP, y[0], y[-1]))
            if is_clipped and not np.array_equal(y, _RAMP):
                low, high = (end if abs(end) < _FAR else end * np.inf for end in y[[0, -1]])
                return Clamp(float(low), float(high))
        return None

    def _at(self, node: Node, x: str, values: Array) -> Array:
        return self._flow.probe(node, {x: values}).ravel()


def _shortest(values: Array) -> Array:
    return values[:1] if np.allclose(values, values[:1], rtol=1e-12, atol=0) else values


def _key(affine: Affine) -> bytes:
    return affine.factor.tobytes() + b"+" + affine.shift.tobytes()
