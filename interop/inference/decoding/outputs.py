"""Joins a chain's outputs, and cuts the reference's down to the positions that those cover."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Unchecked
from interop.graph.graph import Graph, Network, Node
from interop.inference.decoding.chain import Chain
from interop.layers.outputs import pair_outputs
from interop.numerics.measured import distances
from interop.text.names import called

_FAR_WORSE = 100
"""Two right results for one slot are never so unlike in their errors."""


class Picks(NamedTuple):
    """The row and the slot of each compared vector. Both arrays have two axes."""

    rows: Array
    slots: Array

    def of(self, whole: Array) -> Array:
        return whole[self.rows, self.slots]


@dataclass(frozen=True, eq=False)
class Outputs:
    """Under the model's names."""

    values: Tensors
    picks: dict[str, Picks]
    """Of those that have a value for each slot."""
    not_checked: list[Unchecked]
    given_late: dict[int, int] = field(default_factory=dict)
    """By slot, a later batch than its own that gives it first, or far worse."""


def is_per_slot(output: Array, chain: Chain) -> bool:
    has_vectors = output.ndim > 2 or output.dtype.kind != "f"
    return has_vectors and output.shape[:2] == (chain.rows, chain.length)


def join_outputs(chain: Chain, expected: Tensors, chosen: Sequence[str] | None) -> Outputs:
    """`expected` holds the model's, on the whole sequence. Padding is left out."""
    by_call = [named(call.outputs) for call in chain.calls]
    last = next(filter(None, reversed(by_call)), None)
    if last is None:
        return Outputs({}, {}, [])
    graph = Graph((), expected, {}, {name: name for name in expected}, ())
    pair = partial(pair_outputs, graph, chosen=chosen if len(expected) > 1 else None)
    paired = pair(last)
    outputs = Outputs({}, {}, [one for one in paired.not_checked if one.id == "extra-outputs"])
    if paired.values and not any(is_per_slot(expected[name], chain) for name in paired.values):
        name = next(iter(paired.values))
        raise InputError(
            f"batch {chain.number} begins a sequence of {chain.length:,} positions, and the "
            f"model's {called(name)} has shape {expected[name].shape}; to check decoding, the "
            "model must return [rows, positions, ...]"
        )
    for name, values in paired.values.items():
        own = next(own for own in last if last[own] is values)
        # A port's code for the prompt may have another name for it than its code for a step.
        parts = [
            given.get(own) if own in given or not given else pair(given).values.get(name)
            for given in by_call
        ]
        is_encoders = name.startswith("encoder_")
        if is_per_slot(expected[name], chain) and not is_encoders:
            _add(outputs, name, chain, parts, expected[name])
        elif is_encoders or parts[-1] is not None:  # A state, after the whole sequence.
            outputs.values[name] = values
    return outputs


def _add(
    outputs: Outputs, name: str, chain: Chain, parts: list[Array | None], expected: Array
) -> None:
    """Of an element that several calls give, the one farthest from `expected` is judged."""
    shape, by_slot = expected.shape[2:], dict[int, Array]()
    for batch, (part, end) in enumerate(zip(parts, chain.ends, strict=True), chain.number):
        if part is None or not part.size:
            continue
        covered, rest = divmod(part.size, chain.rows * prod(shape))
        is_other = part.ndim == 2 + len(shape) and part.shape != (chain.rows, covered, *shape)
        if rest or is_other or covered > end:
            outputs.values[name] = part  # The usual check names its shape.
            return
        along = part.reshape(chain.rows, covered, *shape).swapaxes(0, 1)
        for slot, values in enumerate(along, int(end) - covered):
            if slot in by_slot:
                before, now = (distances(own, expected[:, slot]) for own in (by_slot[slot], values))
                values = np.where(now > before, values, by_slot[slot])
                is_real = chain.is_real[:, slot]
                if now[is_real].max(initial=0) > _FAR_WORSE * before[is_real].max(initial=0):
                    outputs.given_late[slot] = batch
            elif chain.batch_of(slot) != batch:
                outputs.given_late[slot] = batch
            by_slot[slot] = values
    slots = sorted(by_slot)
    rows, covered_slots = np.meshgrid(np.arange(chain.rows), slots, indexing="ij")
    picks, joined = Picks(rows, covered_slots), np.stack([by_slot[slot] for slot in slots], 1)
    if not (is_real := picks.of(chain.is_real)).all():
        picks = Picks(rows[is_real][np.newaxis], covered_slots[is_real][np.newaxis])
        joined = joined[is_real][np.newaxis]
    outputs.values[name], outputs.picks[name] = joined, picks
    if picks.slots.size < chain.is_real.sum():
        outputs.not_checked.append(Unchecked("earlier-positions", name=name))


class PickedNetwork:
    """A network whose outputs are only those at some slots."""

    def __init__(self, network: Network, picks: dict[str, Picks]) -> None:
        self._network, self._picks = network, picks
        self.name, self.start, self.versions = network.name, network.start, network.versions
        self.input_names, self.tied = network.input_names, network.tied

    def shaped(self, inputs: Arrays) -> Arrays:
        return self._network.shaped(inputs)

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        graph = self._network.graph(inputs, weights)
        nodes = {
            name: _picking(graph, graph.outputs[name], picks) for name, picks in self._picks.items()
        }
        outputs = graph.outputs | {name: node.outputs[0] for name, node in nodes.items()}
        return replace(graph, nodes=[*graph.nodes, *nodes.values()], outputs=outputs)

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors | None:
        plain = self._network.plain_outputs(inputs, weights)
        if plain is None:
            return None
        return plain | {name: picks.of(plain[name]) for name, picks in self._picks.items()}


def _picking(graph: Graph, tensor: str, picks: Picks) -> Node:
    return Node(
        inputs=(tensor,),
        outputs=(f"{tensor}/picked",),
        compute=lambda inputs, noise: [picks.of(inputs[0])],
        layer=graph.nodes[graph.producers[tensor]].layer if tensor in graph.producers else "",
        only_moves=True,
    )
