"""Says where in a tensor its errors lie."""

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import ErrorMap
from interop.text.names import some_of

_CELLS = 64


def error_map(shares: Array, channel_axis: int) -> ErrorMap:
    """`shares` holds each element's error as a share of its bound. Its first axis is the batch."""
    shares = np.moveaxis(shares, channel_axis, -1) if shares.ndim > 1 else shares[np.newaxis]
    by_channel = shares.max(tuple(range(shares.ndim - 1)))
    if shares.ndim > 3:
        grid, axes = shares.max((0, *range(3, shares.ndim))), ("height", "width")
    elif shares.ndim == 3:
        grid, axes = shares.max(2), ("example", "position")
    else:
        grid, axes = shares, ("example", "channel")
    return ErrorMap(
        _place(shares > 1),
        _shrunk(grid),
        grid.shape,
        axes,
        _shrunk(by_channel[None])[0],
        len(by_channel),
    )


def _place(off: Array) -> str:
    places = []
    space = np.asarray(off.any((0, -1)))
    if space.ndim and not space.all():
        places.append(_in_space(space))
    for noun, axis in (("channel", off.ndim - 1), ("example", 0)):
        along = np.asarray(off.any(tuple(other for other in range(off.ndim) if other != axis)))
        # Where every one has several errors, those without any are not so by chance.
        if along.mean() <= 0.75 and off.sum() >= 4 * along.sum():
            places.append(f"in {_numbered(noun, along)}")
    if off.sum() == 1:
        return "in one element"
    spread = "throughout" if off.mean() > 0.2 else "in scattered elements"
    return ", ".join(filter(None, places)) or spread


def _in_space(space: Array) -> str:
    for depth in (1, 2, 3):
        inner = space[(slice(depth, -depth),) * space.ndim]
        if inner.size and not inner.any() and space.sum() > 1:
            return "only on the border" if space.ndim > 1 else "only at the ends"
    return f"at {_numbered('position', space)}" if space.ndim == 1 and space.mean() < 0.9 else ""


def _numbered(noun: str, chosen: Array) -> str:
    numbers = np.flatnonzero(chosen).tolist()
    if len(numbers) > 2 and numbers[-1] - numbers[0] < len(numbers):
        return f"{noun}s {numbers[0]} to {numbers[-1]}"
    if len(numbers) > 4:
        return f"{len(numbers)} of {len(chosen)} {noun}s"
    ending = "s" if len(numbers) > 1 else ""
    return f"{noun}{ending} {some_of(map(str, numbers))}"


def _shrunk(grid: Array) -> Array:
    """Each cell keeps the largest of the elements that it stands for."""
    for axis, size in enumerate(grid.shape):
        cells = min(size, _CELLS)
        grid = np.maximum.reduceat(grid, np.arange(cells) * size // cells, axis)
    return grid
