"""Rotary positions, or RoPE: pair i of a head's channels turns by position · base^(−i / pairs)."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from interop.base.arrays import Array
from interop.base.errors import InputError
from interop.graph.faults import Fault, FaultContext, Faults
from interop.graph.graph import Node
from interop.graph.operation import Sample, Unary
from interop.numerics.fitting import Unknown
from interop.numerics.noise import Noise
from interop.ops.attention import Attention
from interop.ops.dataflow import Dataflow
from interop.text.amounts import number

Pairing = Literal["halves", "neighbours"]

_PAIRS: dict[Pairing, str] = {
    "halves": "each channel with the one half a head away",
    "neighbours": "each channel with its neighbour",
}
_OTHER: dict[Pairing, Pairing] = {"halves": "neighbours", "neighbours": "halves"}
_BASES = Unknown([1e4, 5e5, 1e6, 1e5])
_SLOWDOWNS = Unknown([2.0, 8.0])
_TOLERANCE = 1e-3
"""A file may hold its sines in a table of float32, from angles in float32."""


@dataclass(frozen=True, eq=False)
class Rotary(Unary):
    depth: int
    pairing: Pairing
    frequencies: Array
    """In radians for each position. Channels beyond so many pairs stay as they are."""
    positions: Array = field(default_factory=lambda: np.zeros(1))
    """It broadcasts to `x`, once the last axis of that is split into heads."""
    gain: float = 1.0
    """YaRN also lengthens what it turns."""
    of_queries: bool = False
    is_causal: bool = False
    is_reordered: bool = False
    """Whether it gets each head's channels in the order that the other pairing needs."""

    def formula(self, x: Array, noise: Noise | None = None) -> Array:
        angles = self.positions * self.frequencies
        y = x.reshape(*x.shape[:-1], -1, self.depth).copy()
        if noise:
            angles = noise.in_float32.stored(angles, 4)
        first, second = _channels(self.pairing, len(self.frequencies))
        if self.is_reordered:
            order = self._order_for_the_other_pairing()
            first, second = np.s_[..., order[first]], np.s_[..., order[second]]
        turned = (y[first] + 1j * y[second]) * self.gain * np.exp(1j * angles)
        y[first], y[second] = turned.real, turned.imag
        return y.reshape(x.shape)

    def _order_for_the_other_pairing(self) -> Array:
        """The reference's channel at each place of a head."""
        own, order = np.arange(self.depth), np.arange(self.depth)
        pairs = len(self.frequencies)
        sides = _channels(self.pairing, pairs), _channels(_OTHER[self.pairing], pairs)
        for here, there in zip(*sides, strict=True):
            order[there] = own[here]
        return order

    def faults(self, context: FaultContext) -> Faults:
        for fault in (*self._pairings(), *self._frequencies(), *self._positions(context)):
            yield replace(fault, spares=int(self.is_causal))

    def _pairings(self) -> Faults:
        other = _OTHER[self.pairing]
        summary = f"rotates {_PAIRS[other]}; rotate {_PAIRS[self.pairing]}, as the reference does"
        yield Fault("rope-pairing-differs", "", summary, replace(self, pairing=other)._nodes)
        summary = (
            f"rotates {_PAIRS[self.pairing]}, but has the weights of its queries and keys "
            f"reordered to rotate {_PAIRS[other]}; do that, or undo the reordering"
        )
        reordered = replace(self, is_reordered=True)
        yield Fault("rope-pairing-differs", "reordered", summary, reordered._nodes, rarity=4)
        backwards = replace(self, frequencies=-self.frequencies)
        summary = "rotates each pair the other way; change the sign of its sines"
        yield Fault("rope-pairing-differs", "sign", summary, backwards._nodes, rarity=5)

    def _frequencies(self) -> Faults:
        fault, own = partial(Fault, "rope-frequency-differs"), self.frequencies
        summary = "does not rotate its queries and keys; apply the rotary positions"
        yield fault("none", summary, self._with(0 * own)._nodes, rarity=4)
        if len(own) < 2:
            return
        # Scalings slow all waves alike, or only the long ones. The two shortest then show the base.
        base = float(f"{(own[0] / own[1]) ** len(own):.5g}")
        plain = _waves(base, len(own))

        def with_base(other: float) -> list[Node]:
            return replace(self, frequencies=own * _waves(other / base, len(own)))._nodes()

        summary = f"has the RoPE base {{0}}, and the reference {base:g}; set it to {base:g}"
        yield fault("base", summary, with_base, _BASES, own=base)
        slowest = float(f"{plain[-1] / own[-1]:.3g}")
        scaling = "does not scale them"
        if slowest != 1:
            scaling = f"slows its longest wave by {number(slowest)}"
            summary = (
                f"does not scale its RoPE frequencies, and the reference {scaling}; scale them"
            )
            yield fault("unscaled", summary, self._with(plain)._nodes)
        summary = (
            f"divides all RoPE frequencies by {{0}}, and the reference {scaling}; do as it does"
        )
        yield fault(
            "slowed", summary, lambda by: self._with(plain / by)._nodes(), _SLOWDOWNS, rarity=5
        )
        for pairs in {self.depth // 2, self.depth // 4, self.depth // 8} - {len(own), 0}:
            summary = (
                f"rotates {2 * pairs} of a head's {self.depth} channels, and the reference "
                f"{2 * len(own)}; rotate {2 * len(own)}"
            )
            rarity = 0 if pairs > len(own) else 5
            yield fault(str(pairs), summary, self._with(_waves(base, pairs))._nodes, rarity=rarity)

    def _positions(self, context: FaultContext) -> Faults:
        """Scores depend only on distances, so a shift of both sides shows only before them."""
        if self.output == context.tensor:
            first = int(self.positions.min())
            for start in {0, 1, 2, first + 1} - {first}:
                summary = f"counts positions from {start}, and the reference from {first}"
                shifted = replace(self, positions=self.positions + start - first)
                yield Fault(
                    "position-differs", str(start), f"{summary}; start there", shifted._nodes
                )
        elif self.of_queries:
            for shift, where in ((1, "ahead of"), (-1, "behind")):
                summary = f"counts its queries' positions 1 {where} its keys'; count both alike"
                shifted = replace(self, positions=self.positions + shift)
                yield Fault("position-differs", where, summary, shifted._nodes, rarity=4)

    def _with(self, frequencies: Array) -> "Rotary":
        return replace(self, frequencies=frequencies, gain=1.0)

    def _nodes(self) -> list[Node]:
        def compute(inputs: Sequence[Array], noise: Noise | None) -> list[Array]:
            if noise is None:
                return [self.formula(inputs[0])]
            return [noise.stored(self.formula(noise.factor(inputs[0], 8), noise), 4)]

        return [Node((self.x,), (self.output,), compute)]


def _waves(base: float, pairs: int) -> Array:
    return base ** (-np.arange(pairs) / pairs)


def _channels(pairing: Pairing, pairs: int) -> tuple[Any, Any]:
    if pairing == "halves":
        return np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]
    return np.s_[..., : 2 * pairs : 2], np.s_[..., 1 : 2 * pairs : 2]


def rotations(flow: Dataflow, attention: Attention) -> Iterator[Rotary]:
    """Of its queries and of its keys, however they are spelled."""
    for operand in (attention.query, attention.key):
        for x, output in _steps_that_keep_lengths(flow, flow.way_back(operand), attention.depth):
            with suppress(InputError):  # It takes only its own input.
                if found := _rotation(flow, x, output, attention):
                    yield replace(found, of_queries=operand == attention.query)
                    break


def _steps_that_keep_lengths(
    flow: Dataflow, way: list[str], depth: int
) -> Iterator[tuple[str, str]]:
    """From each tensor of the way to the next one of its shape."""
    for place, output in enumerate(way):
        y = flow.value(output)
        x = next((name for name in way[place + 1 :] if flow.value(name).shape == y.shape), None)
        if x and y.size and y.ndim > 1 and y.dtype.kind == "f" and y.shape[-1] % depth == 0:
            before, after = (np.linalg.norm(values, axis=-1) for values in (flow.value(x), y))
            is_kept = np.allclose(after * before.max(), before * after.max(), _TOLERANCE, 0)
            if is_kept and not np.array_equal(flow.value(x), y):
                yield x, output


def _rotation(flow: Dataflow, x: str, output: str, attention: Attention) -> Rotary | None:
    probe = np.random.default_rng(0).normal(size=flow.value(x).shape)
    known = {x: probe}
    for node in flow.graph.nodes[flow.place(x) + 1 : flow.place(output) + 1]:
        if not known.keys().isdisjoint(node.inputs):
            flow.probe(node, known)
    before, after = (
        values.reshape(*probe.shape[:-1], -1, attention.depth) for values in (probe, known[output])
    )
    changed = (before != after).reshape(-1, attention.depth).any(0)
    pairs = int(np.flatnonzero(changed).max(initial=-1) + 1) // 2
    for pairing in _PAIRS if pairs else ():
        first, second = _channels(pairing, pairs)
        turns = (after[first] + 1j * after[second]) / (before[first] + 1j * before[second])
        if (frequencies := _frequencies_of(turns)) is not None:
            # The longest wave has not come half way round, so its angle counts the positions.
            positions = np.rint(np.angle(turns[..., -1:]) / frequencies[-1])
            gain = float(f"{np.median(np.abs(turns)):.7g}")
            found = Rotary(
                attention.layer, x, output, attention.depth, pairing, frequencies, positions, gain
            )
            if np.allclose(found.formula(probe), known[output], 0, 10 * _TOLERANCE):
                return replace(found, is_causal=attention.is_causal)
    return None


def _frequencies_of(turns: Array) -> Array | None:
    """The usual turn from one position to the next, along whichever axis has the positions."""
    for axis in reversed(range(turns.ndim - 1)):
        along = np.moveaxis(turns, axis, 0)
        steps = np.angle(along[1:] / along[:-1]).reshape(-1, turns.shape[-1])
        moving = steps[np.abs(steps[:, 0]) > _TOLERANCE]
        if len(moving) and ((frequencies := np.median(moving, axis=0)) > 0).all():
            return frequencies
    return None


SAMPLES = {
    pairing: Sample(Rotary("", "x", "y", 8, pairing, _waves(100, pairs)), x=(2, 5, 16))
    for pairing, pairs in zip(_PAIRS, (4, 2), strict=True)
}
