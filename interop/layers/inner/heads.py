"""The layouts in which a port may hold the heads of an attention, or its masked scores."""

from collections.abc import Iterator
from itertools import accumulate, permutations
from math import prod
from operator import mul

from interop.graph.graph import Heads, Layer
from interop.layers.records import Layout, Shape, layouts


def layouts_of(layer: Layer, unflattened: Shape, found: Shape, shape: Shape) -> list[Layout]:
    """Those that a record of the shape `found` can have, where the layer's has `shape`."""
    if layer.heads and (heads := _head_layouts(found, shape, layer.heads)):
        return heads
    usual = layouts(found, shape, unflattened)
    if layer.masked_as is None:
        return usual
    return [*usual, *(layout._replace(masked_as=layer.masked_as) for layout in usual)]


def _head_layouts(found: Shape, shape: Shape, heads: Heads) -> list[Layout]:
    """Rows, heads and positions may come in any order, and neighbouring axes may be joined.
    Within each head, the two halves may be interleaved, as in llama.cpp, or the reverse.
    """
    depth, fitting = heads.depth, list[Layout]()
    for outer in _outer_axes(shape, depth):
        last = len(outer)
        for order in permutations(range(last)):
            if _ends(found) <= _ends((*(outer[axis] for axis in order), depth)):
                fitting.append(Layout((*order, last), split=(*outer, depth)))
                is_permutable = heads.may_be_permuted and depth % 2 == 0 and depth > 2
                for pairs in ((2, depth // 2), (depth // 2, 2)) if is_permutable else ():
                    fitting.append(Layout((*order, last + 1, last), split=(*outer, *pairs)))
    return fitting


def _outer_axes(shape: Shape, depth: int) -> Iterator[Shape]:
    """The sizes that the rows, heads and positions may have, in the reference's order."""
    if not shape or shape[-1] % depth or not prod(shape):
        return
    outer = tuple(size for size in (*shape[:-1], shape[-1] // depth) if size > 1)
    if len(outer) <= 3:
        yield outer
    # The rows may be folded together with the heads, or with the positions.
    if len(outer) == 2 and (len(shape) == 2 or (len(shape) == 3 and shape[-1] == depth)):
        for first in range(2, outer[0]):
            if outer[0] % first == 0:
                yield first, outer[0] // first, outer[1]


def _ends(shape: Shape) -> set[int]:
    """Joining axes only takes some of these away."""
    return set(accumulate(shape, mul)) - {1}
