"""Pairs the layer outputs that a port recorded with the reference's."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from interop.arrays import Array, Tensors
from interop.text.names import by_name

_SAME = 1e-3
"""Outputs that are this near, as a share of their size, are the same layer's."""


class LayerPair(NamedTuple):
    port_name: str
    axes: tuple[int, ...]
    """The transpose from the port's layout to the reference's."""
    shape: tuple[int, ...] | None = None
    """The reference's shape without its first axis, if the port holds the output flat."""

    def convert(self, recorded: Array) -> Array:
        if self.shape is not None:
            return recorded.reshape(-1, *self.shape)
        return recorded.transpose(self.axes)


def match_random_layer(name: str, kept: Array, recorded: Tensors) -> LayerPair | None:
    """The record of a random layer, whose output is `kept` when it drops and adds nothing.

    Failing its name, it is the first that is `kept`, scaled, with some values set to zero.
    """
    named = list(by_name(recorded, [name]).values())
    options = [(_masked_distance(values, kept), pair) for pair, values in _layouts(recorded, kept)]
    own = [it for it in options if it[1].port_name in named]
    if own:
        return min(own, key=lambda it: it[0])[1]
    for distance, pair in options:
        if distance < _SAME and (kept[pair.convert(recorded[pair.port_name]) == 0] != 0).any():
            return pair
    return None


def match_layers(own: Tensors, recorded: Tensors, suffix: str) -> dict[str, LayerPair]:
    """By value, else by name. A port may record a layer's `suffix` form under its plain name."""
    named = {port: name for name, port in by_name(recorded, own).items()}
    pairs: dict[str, LayerPair] = {}
    for port, values in recorded.items():
        mine = (named[port], named[port] + suffix) if port in named else ()
        options = [
            (_distance(converted, own[name]), name, pair)
            for name in own
            if name not in pairs
            for pair, converted in _layouts({port: values}, own[name])
        ]
        same = [it for it in options if it[0] < _SAME]
        alike = sorted((it for it in options if it[1] in mine[:1]), key=lambda it: it[0])
        if found := [it for it in same if it[1] in mine] or same or alike:
            pairs[found[0][1]] = found[0][2]
    return pairs


def _layouts(recorded: Tensors, own: Array) -> Iterator[tuple[LayerPair, Array]]:
    """Each record that has the shape of `own`: as it is, channels first, time first, or flat."""
    for name, values in recorded.items():
        if values.size != own.size:
            continue
        rank = values.ndim
        orders = [tuple(range(rank))]
        if rank > 2:
            orders += [(0, *range(2, rank), 1), (1, 0, *range(2, rank))]
        pairs = [LayerPair(name, it) for it in orders if values.transpose(it).shape == own.shape]
        if rank < min(own.ndim, 3):
            pairs.append(LayerPair(name, (), own.shape[1:]))
        yield from ((pair, pair.convert(values)) for pair in pairs)


def _distance(values: Array, own: Array) -> float:
    gap = np.linalg.norm(values - own) / np.linalg.norm(own)
    return float(np.nan_to_num(gap, nan=np.inf))


def _masked_distance(values: Array, own: Array) -> float:
    shown = values != 0
    values, own = values[shown], own[shown]
    return _distance(values, own * (values @ own) / (own @ own))
