"""A sliding window: a query sees only the keys that are less than `width` positions away."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, with_input
from interop.graph.graph import Node
from interop.graph.operation import Operation, Sample
from interop.ops.attention import Mask
from interop.ops.dataflow import Dataflow


@dataclass(frozen=True, eq=False)
class SlidingWindow(Operation):
    mask: Mask
    width: int | None
    """None if it has none, or the sequences are too short to show it."""
    is_causal: bool

    def is_in(self, span: Span) -> bool:
        return self.mask.is_in(span)

    def faults(self, context: FaultContext) -> Faults:
        own, length = self.width, context.shape(self.mask.mask)[-1]
        widths = [length, own + 1, own - 1, 2 * own, own // 2] if own else []
        # A narrower window first shows at the position that is its width.
        if context.agreeing and 1 < context.agreeing < (own or length):
            widths.insert(0, context.agreeing)
        wanted = f"one of {own}; let each position see {own - 1} back" if own else "none; remove it"
        for rarity, width in enumerate(dict.fromkeys(min(width, length) for width in widths)):
            has = "no sliding window" if width == length else f"a sliding window of {width}"
            if width:
                yield Fault(
                    "attention-window-differs",
                    has,
                    f"has {has}, and the reference {wanted}",
                    partial(self._with_width, context, width),
                    rarity=rarity,
                    spares=min(width, own or length) if self.is_causal else 0,
                )

    def _with_width(self, context: FaultContext, width: int) -> list[Node]:
        """Other layers may read the mask too. This one may read it twice."""
        name, open = self.mask.mask, self.mask.open

        values = context.value(name)
        shown, hidden = values[values == open][0], values[values != open][0]

        def resized(mask: Array) -> Array:
            return np.where(_seen(mask == open, width, self.is_causal), shown, hidden)

        readers = (node for node in context.evaluator.graph.nodes if name in node.inputs)
        own = (
            node for node in readers if node.layer == self.layer or self.mask.masked in node.outputs
        )
        return [with_input(node, name, resized) for node in own]


def _seen(own: Array, width: int, is_causal: bool) -> Array:
    """The keys that no query sees in the reference are padding, and stay hidden."""
    back = _back(own.shape[-1])
    return own.any(-2, keepdims=True) & (np.abs(back) < width) & ((back >= 0) | (not is_causal))


def _back(length: int) -> Array:
    return np.subtract.outer(np.arange(length), np.arange(length))


def window_of(flow: Dataflow, mask: Mask, is_causal: bool) -> SlidingWindow | None:
    """If all that the mask hides is padding, later positions and far ones.

    With `is_causal`, the later ones may be hidden by something else.
    """
    seen = flow.value(mask.mask) == mask.open
    if seen.ndim < 2 or seen.shape[-1] != seen.shape[-2] or seen.all() or not seen.any():
        return None
    length = seen.shape[-1]
    seen = seen & (_back(length) >= 0) if is_causal else seen
    distances = np.broadcast_to(_back(length), seen.shape)[seen]
    is_causal = bool(distances.min(initial=0) >= 0)
    for width in (length, int(np.abs(distances).max(initial=0)) + 1):
        if np.array_equal(seen, _seen(seen, width, is_causal)):
            return SlidingWindow(mask.layer, mask, width if width < length else None, is_causal)
    return None


SAMPLES = {"of three": Sample(SlidingWindow("", Mask("", "mask", 1), 3, True), x=(2, 7, 4))}
