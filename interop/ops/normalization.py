"""Normalizations: y = (x − mean) / √(variance + ε) · scale + offset."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.graph.faults import Fault, FaultContext, Faults, Overrides, instead
from interop.graph.graph import Node
from interop.graph.operation import Sample, Unary
from interop.numerics.fitting import Unknown
from interop.numerics.long_sums import loop_slips, one_pass_slips
from interop.numerics.noise import Noise, sum_roundings
from interop.ops.dataflow import POINTWISE, Dataflow

EPSILONS = Unknown([1e-5, 1e-3, 1e-6, 1e-12, 0.1])
"""The last is a momentum that was passed in its place."""


@dataclass(frozen=True, eq=False)
class Normalization(Unary):
    axes: tuple[int, ...]
    """Those that the statistics are taken over."""
    feature_axes: tuple[int, ...]
    """Those that the weights and moving averages run along."""
    epsilon: float
    scale: str | None
    offset: str | None
    moving: tuple[str, str] | None = None
    """A batch normalization's moving mean and variance."""
    uses_moving: bool = False
    groups: int = 0
    """Of channels, or -1 for one in each. `axes` then includes the channels' axis."""
    centres: bool = True

    def formula(
        self,
        x: Array,
        scale: Array | None,
        offset: Array | None,
        mean: Array | None = None,
        variance: Array | None = None,
        *,
        unbiased: bool = False,
        outside_root: bool = False,
        shift: float = 0,
        one_pass: bool = False,
        noise: Noise | None = None,
    ) -> Array:
        """`noise` rounds the statistics. Where the values are alike, little else matters."""
        along = [size if axis in self.feature_axes else 1 for axis, size in enumerate(x.shape)]
        z, axes = x, self.axes
        if self.groups:
            channels = np.moveaxis(x, self.feature_axes[0], 1)
            groups = self.groups if self.groups > 0 else channels.shape[1]
            z, axes = channels.reshape(len(x), groups, -1), (2,)
        if self.uses_moving and mean is not None and variance is not None:
            z, variance = z - mean.reshape(along), variance.reshape(along)
        else:
            count = prod(z.shape[axis] for axis in axes)
            slips = one_pass_slips(noise, z, axes) if noise and one_pass else 0
            if self.centres:
                mean = z.mean(axes, keepdims=True)
                if noise:
                    mean = noise.in_float32.worked_on(mean, sum_roundings(count))
                    mean = mean + loop_slips(noise, z, axes) / count
                z = z - mean
            squares = (z * z).sum(axes, keepdims=True)
            if noise and noise.arithmetic.has_inner_loops:
                squares = squares + loop_slips(noise, z * z, axes)
            variance = np.maximum(squares / (count - 1 if unbiased else count) + slips, 0)
        if outside_root:
            z = z / (np.sqrt(variance) + self.epsilon)
        else:
            z = z / np.sqrt(variance + self.epsilon)
        if self.groups:
            z = np.moveaxis(z.reshape(channels.shape), 1, self.feature_axes[0])
        z = z if scale is None else z * (scale.reshape(along) + shift)
        return z if offset is None else z + offset.reshape(along)

    def with_epsilon(self, epsilon: float) -> Sequence[Node]:
        return replace(self, epsilon=epsilon)._computed()()

    def in_one_pass(self) -> Sequence[Node]:
        """With the rounding of a variance that is computed as mean(x²) − mean(x)²."""
        return self._computed(one_pass=True)()

    def faults(self, context: FaultContext) -> Faults:
        own = _exponent(self.epsilon)
        summary = f"uses ε = {{0}}, and the reference {own}; set it to {own}"
        yield Fault(
            "norm-epsilon-differs", "", summary, self.with_epsilon, EPSILONS, own=self.epsilon
        )
        outside = self._computed(outside_root=True)
        summary = "adds ε to the standard deviation; add it to the variance, under the root"
        yield Fault("norm-epsilon-differs", "outside", summary, outside, rarity=8)
        if self.moving:
            summary = "uses the moving statistics in training; put the port in training mode"
            if self.uses_moving:
                summary = (
                    "uses the batch's statistics, not the moving ones; put it in inference mode"
                )
            other = replace(self, uses_moving=not self.uses_moving)
            yield Fault("norm-mode-differs", "", summary, other._computed())
        if not self.uses_moving:
            summary = "divides the variance by n − 1; divide by n"
            yield Fault("norm-variance-differs", "", summary, self._computed(unbiased=True))
        if not self.moving and not self.groups:
            yield from self._other_forms(context)
            rank = context.value(self.x).ndim
            for axes in dict.fromkeys([*((axis,) for axis in range(rank)), tuple(range(1, rank))]):
                if axes != self.axes:
                    summary = f"normalizes {_along(axes)}, and the reference {_along(self.axes)}"
                    other = replace(self, axes=axes)
                    yield Fault("axis-differs", str(axes), summary, other._computed())

    def _other_forms(self, context: FaultContext) -> Faults:
        fault = partial(Fault, "norm-form-differs")
        summary = "subtracts the mean, and the reference does not; divide by the root mean square"
        if self.centres:
            summary = "does not subtract the mean, and the reference does; subtract it"
        yield fault("mean", summary, replace(self, centres=not self.centres)._computed(), rarity=3)
        summary = "is left out; apply this normalization"
        # Those of each head's queries and keys have an axis more, and are forgotten together.
        absent = f"absent at rank {context.value(self.x).ndim}"
        yield fault(absent, summary, instead(self.output, [self.x], np.copy), rarity=6)
        if self.scale:
            graph = context.evaluator.graph
            place = graph.producers.get(self.scale)
            # A converter may have added the 1 to the weights, so both forms are tried.
            adds_one = place is not None and graph.nodes[place].form == "add"
            summary = "scales by w, and the reference by 1 + w; add 1 to its weights"
            yield fault("w", summary, self._computed(shift=-1), rarity=0 if adds_one else 10)
            summary = "scales by 1 + w, and the reference by w; use its weights as they are"
            yield fault("1 + w", summary, self._computed(shift=1), rarity=10 if adds_one else 2)

    def _computed(self, **variant: Any) -> Overrides:
        inputs = self.x, self.scale, self.offset, *(self.moving or ())

        def rounding(noise: Noise | None) -> Node:
            formula = partial(self.formula, **variant, noise=noise)
            return instead(self.output, inputs, formula)()[0]

        def compute(values: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            return rounding(noise).compute(values, noise)

        return lambda: [replace(rounding(None), compute=compute)]


def _exponent(value: float) -> str:
    """1e-3 beside 1e-5, and not 0.001."""
    return np.format_float_scientific(float(f"{value:.6g}"), trim="-", exp_digits=1)


def _along(axes: tuple[int, ...]) -> str:
    return f"along axis {axes[0]}" if len(axes) == 1 else f"along axes {axes}"


def spelled_out(flow: Dataflow) -> Iterator[Normalization]:
    """Layer and RMS normalizations that are made of means and arithmetic."""
    by_output: dict[str, Normalization] = {}
    for x in flow.operands:
        nodes = flow.following(x, (*POINTWISE, "reduction"))
        if {"reduction", "add", "multiply"} <= {node.form for node in nodes}:
            with suppress(InputError):  # It takes no floats.
                found = _normalization_of(flow, x, nodes)
                # A layer normalization ends in an RMS one, of the centred values.
                if found and (found.centres or found.output not in by_output):
                    by_output[found.output] = found
    yield from by_output.values()


def _normalization_of(flow: Dataflow, x: str, nodes: list[Node]) -> Normalization | None:
    shape = flow.value(x).shape
    known = {x: np.random.default_rng(0).normal(1, 1, shape)}
    for node in nodes:
        flow.probe(node, known)
    reduced = next(known[node.outputs[0]].shape for node in nodes if node.form == "reduction")
    if len(reduced) != len(shape) or reduced == shape:
        return None
    axes = tuple(axis for axis, size in enumerate(shape) if reduced[axis] != size)
    epsilon = next(_added_numbers(flow, nodes, known, reduced), None)
    if not epsilon:
        return None
    for last in reversed(nodes):
        [output] = last.outputs
        if known[output].shape == shape:
            scale, offset = _weights(flow, flow.between(x, output), shape, axes)
            weights = [flow.value(name).astype(float) if name else None for name in (scale, offset)]
            layer = flow.source_layer(output)  # The caller's own code may have sliced it.
            for centres in (True, False):
                guess = Normalization(
                    layer, x, output, axes, axes, epsilon, scale, offset, centres=centres
                )
                if np.allclose(known[output], guess.formula(known[x], *weights), 1e-9, 1e-9):
                    return guess
    return None


def _added_numbers(
    flow: Dataflow, nodes: list[Node], known: Tensors, shape: tuple[int, ...]
) -> Iterator[float]:
    """What the nodes add to tensors of this shape."""
    for node in nodes:
        operands = flow.varying.intersection(node.inputs)
        if node.form == "add" and len(operands) == 1 and known[node.outputs[0]].shape == shape:
            yield float(flow.probe(node, dict.fromkeys(operands, np.zeros(shape))).flat[0])


def _weights(
    flow: Dataflow, nodes: list[Node], shape: tuple[int, ...], axes: tuple[int, ...]
) -> tuple[str | None, str | None]:
    """The scale and the offset: constants that run along these axes."""
    along = tuple(size if axis in axes else 1 for axis, size in enumerate(shape))
    by_form = {}
    for node in nodes:
        for name in flow.constants(node):
            if np.broadcast_shapes(flow.value(name).shape, (1,) * len(shape)) == along:
                by_form[node.form] = name
    return by_form.get("multiply"), by_form.get("add")


_LAST = Normalization("", "x", "y", (2,), (2,), 1e-2, "scale", "offset")
_CHANNELS = replace(_LAST, feature_axes=(1,))
SAMPLES = {
    "layer": Sample(_LAST, x=(3, 4, 6), scale=(6,), offset=(6,)),
    "rms": Sample(replace(_LAST, offset=None, centres=False), x=(3, 4, 6), scale=(6,)),
    "group": Sample(
        replace(_CHANNELS, axes=(1, 2), groups=2), x=(3, 4, 6), scale=(4,), offset=(4,)
    ),
    "batch": Sample(
        replace(_CHANNELS, axes=(0, 2), moving=("mean", "variance"), uses_moving=True),
        x=(3, 4, 6),
        **dict.fromkeys(("scale", "offset", "mean", "variance"), (4,)),
    ),
}
