"""Tells an output in another layout from one that is misshapen."""

from itertools import accumulate, combinations
from operator import mul

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Caution
from interop.base.verdict import Cause
from interop.layers.pins import Match
from interop.layers.records import NEAR, Layout, Shape, distance, layouts
from interop.text.names import called


def shape_cause(name: str, found: Shape, expected: Shape) -> Cause:
    summary = f"the port's {called(name)} has shape {found}, and the model's {expected}"
    return Cause("output-shape-differs", summary)


def swap_cause(name: str, order: tuple[int, ...]) -> Cause:
    return Cause(
        "output-axes-swapped",
        f"the port's {called(name)} has axes of one size swapped: it holds the model's axes in the "
        f"order {order}; transpose it, in the port or where it is recorded",
    )


def hidden_swap(recorded: Array, expected: Array) -> Layout | None:
    """The reordering of equally long axes that brings a wrong output near the model's, if any."""
    shape, as_it_is = expected.shape, tuple(range(expected.ndim))
    candidates = layouts(recorded.shape, shape)
    for one, other in combinations(as_it_is, 2):
        order = list(as_it_is)
        order[one], order[other] = other, one
        candidates.append(Layout(tuple(order)))
    gaps = {
        layout: distance(layout.convert(recorded, shape), expected)
        for layout in candidates
        if layout.is_hidden(shape)
    }
    if not gaps:
        return None
    nearest = min(gaps, key=gaps.__getitem__)
    unmoved = distance(np.reshape(recorded, shape), expected)
    return nearest if gaps[nearest] < min(NEAR, unmoved / 2) else None


def as_shown(recorded: Array, layout: Layout) -> Array:
    """In the model's order, if this batch's sizes hide the layout that another has shown."""
    if recorded.ndim != len(layout.order):
        return recorded
    restored = recorded.transpose(np.argsort(layout.order).tolist())
    return restored if layout.is_hidden(restored.shape) else recorded


def is_misshapen(match: Match) -> bool:
    """Whether no layout gives the record's shape, as none gives (16, 10) for (32, 5)."""
    found, expected = match.option.record.shape, match.shape
    if len(expected) == 2 and found[:1] == expected[:1]:  # The port may not flatten its rows.
        return False
    # Values that agree show their layout. Wrong ones may be in any.
    possible = [match.option.layout] if match.judgement.passes else layouts(found, expected)
    return not any(_merges(_in_order(expected, layout.order), found) for layout in possible)


def layout_warning(name: str, match: Match, *, flat_is_usual: bool) -> Caution | None:
    """For an output that agrees, but that a program cannot read as it reads the model's."""
    found, expected, order = match.option.record.shape, match.shape, match.option.layout.order
    if order != tuple(sorted(order)):
        return Caution("output-layout", name=name, found=found, expected=expected, order=order)
    if _without_ones(found) == _without_ones(expected) or (flat_is_usual and len(found) == 1):
        return None
    return Caution("output-layout", name=name, found=found, expected=expected)


def _merges(shape: Shape, merged: Shape) -> bool:
    """Whether joining neighbouring axes of `shape` can give `merged`."""
    return set(accumulate(merged, mul, initial=1)) <= set(accumulate(shape, mul, initial=1))


def _in_order(shape: Shape, order: tuple[int, ...]) -> Shape:
    return tuple(shape[axis] for axis in order)


def _without_ones(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)
