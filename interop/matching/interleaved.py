"""The weights of queries and keys, as a port holds them whose RoPE pairs other channels."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

from interop.matching.names import layer_and_role
from interop.matching.slots import Reorder, Slot

_QUERY_OR_KEY = re.compile(r"(^|[/_])(w?[qk]|query|key)(_[a-z]+)?$")
_DEEPEST = 512


def interleaved_slots(kernel: Slot, layer: Collection[Slot], outputs: int) -> Iterator[list[Slot]]:
    """A layer's matrix and bias, for each depth that a head may have.

    The two halves of each head are interleaved, as in llama.cpp, or the reverse. `outputs` is the
    axis of the model's matrix that holds the heads.
    """
    if not _QUERY_OR_KEY.search(layer_and_role(kernel.name)[0]):
        return
    width = kernel.segments[0].reorder.view[outputs]
    biases = [slot for slot in layer if slot.shape == (width,)]
    for half in range(2, min(width, _DEEPEST) // 2 + 1):
        heads, rest = divmod(width, 2 * half)
        for split in () if rest else dict.fromkeys([(heads, 2, half), (heads, half, 2)]):
            yield [_swapped(kernel, outputs, split), *(_swapped(bias, 0, split) for bias in biases)]


def _swapped(slot: Slot, axis: int, split: tuple[int, int, int]) -> Slot:
    """With that axis of the model's split in three, of which the last two change places."""
    (segment,) = slot.segments
    view, axes = segment.reorder.view, list[int]()
    for own in segment.reorder.axes:
        axes += [axis, axis + 2, axis + 1] if own == axis else [own + 2 * (own > axis)]
    reorder = Reorder((*view[:axis], *split, *view[axis + 1 :]), tuple(axes))
    return replace(slot, segments=(segment._replace(reorder=reorder),))
