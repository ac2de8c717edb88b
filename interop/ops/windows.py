"""What convolutions and pools share: windows that slide over an image, and its padding."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.operation import Unary

Shape = tuple[int, ...]
Pads = tuple[tuple[int, int], ...]
"""Before and after, for each axis. Below zero, a pad crops."""


class Geometry(NamedTuple):
    """Of the spatial axes of an image whose channels come first."""

    size: Shape
    strides: Shape
    dilations: Shape
    pads: Pads
    """Those of a transposed convolution are what it crops."""
    overhang: Pads = ()
    """How far a pool's last window passes the padding, if their number is rounded up."""

    @property
    def reach(self) -> Shape:
        return tuple((k - 1) * d + 1 for k, d in zip(self.size, self.dilations, strict=True))

    def places(self, counts: Shape) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
        """Each place in the window, and where it falls in the padded image, for all windows."""
        for tap in np.ndindex(*self.size):
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            where = (slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes)
            yield tap, (slice(None), slice(None), *where)

    def rounded_up(self, image: Shape) -> "Geometry":
        """With one more window where some of the image is left, as `ceil_mode` has it."""
        overhang = []
        for n, pad, reach, stride in zip(image, self.pads, self.reach, self.strides, strict=True):
            over = (reach - n - sum(pad)) % stride
            starts_inside = pad[1] + over < reach
            overhang.append((0, over if starts_inside else 0))
        return self._replace(overhang=tuple(overhang))

    def taps(self, x: Array, beyond: float = 0, **how: Any) -> list[Array]:
        """For each place in the window, what lies there in all windows.

        `how` is for `np.pad`, and the overhang holds `beyond`.
        """
        image = padded(padded(x, self.pads, **how), self.overhang, constant_values=beyond)
        axes = zip(image.shape[2:], self.reach, self.strides, strict=True)
        counts = tuple((n - reach) // stride + 1 for n, reach, stride in axes)
        return [image[where] for _, where in self.places(counts)]


def padded(x: Array, pads: Pads, **how: Any) -> Array:
    """`how` is for `np.pad`."""
    x = x[:, :, *(slice(max(-before, 0), min(after, 0) or None) for before, after in pads)]
    widths = np.maximum([(0, 0), (0, 0), *pads], 0)
    return np.pad(x, widths, **how) if widths.any() else x


def same_pads(image: Sequence[int], reach: Sequence[int], strides: Sequence[int]) -> Pads:
    """An odd one goes after, as in TensorFlow."""
    totals = (max(k - (n % s or s), 0) for n, k, s in zip(image, reach, strides, strict=True))
    return tuple(map(halves, totals))


def halves(total: int) -> tuple[int, int]:
    return total // 2, total - total // 2


def along_channels(values: Array, rank: int) -> Array:
    return values.reshape(-1, *[1] * (rank - 2))


@dataclass(frozen=True, eq=False)
class Window(Unary):
    channels_first: bool
    strides: Shape
    pads: Pads | Literal["same"]

    def to_channels_first(self, x: Array) -> Array:
        return x if self.channels_first else np.moveaxis(x, -1, 1)

    def to_own_layout(self, y: Array) -> Array:
        return y if self.channels_first else np.moveaxis(y, 1, -1)


def other_pads(window: Geometry, image: Shape) -> dict[str, Pads]:
    """By how they pad, the other ways that give an output of the same size."""
    own = window.pads
    starts = {
        "both sides alike": [reach // 2 for reach in window.reach],
        "as TensorFlow's `same` does": [
            before for before, _ in same_pads(image, window.reach, window.strides)
        ],
        "more before than after": [after for _, after in own],
        "only before": [before + after for before, after in own],
        "only after": [0] * len(own),
    }
    found: dict[str, Pads] = {}
    for how, befores in starts.items() if np.any(own) else ():
        pads = tuple((start, sum(pad) - start) for start, pad in zip(befores, own, strict=True))
        if pads != own and pads not in found.values():
            found[how] = pads
    return found


def pads_otherwise(how: str, own: Pads) -> str:
    amounts = dict.fromkeys(f"{before} before and {after} after" for before, after in own)
    return f"pads {how}, and the reference {', '.join(amounts)}"


PAD_BY_HAND = "; pad its input so, and the layer not at all"
