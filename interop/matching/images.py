"""The ways in which ports misread an image."""

from collections.abc import Callable, Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array

_MOST_CHANNELS = 4


class Misreading(NamedTuple):
    id: str
    summary: str
    order: Array
    """For each number of the port's example, its place in the reference's."""


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """Of one example, if that is an image with channels."""
    if len(shape) != 3 or min(shape[0], shape[2]) > _MOST_CHANNELS:
        return None
    return 2 if shape[2] <= _MOST_CHANNELS else 0


def misreadings(shape: tuple[int, ...]) -> Iterator[Misreading]:
    """For examples of this shape. Those that come with swapped channels follow the others."""
    axis = channel_axis(shape)
    if axis is None and len(shape) != 2:
        return
    own = np.arange(prod(shape)).reshape(shape)
    image = own[..., np.newaxis] if axis is None else np.moveaxis(own, axis, 2)
    height, width, channels = image.shape
    ways: list[tuple[str, str, Callable[[Array], Array]]] = [
        ("data-flipped", "reads images bottom row first; flip them", np.flipud),
        ("data-flipped", "reads each row from right to left; mirror it", np.fliplr),
        (
            "data-layout-differs",
            "swaps height and width; index pixels as [row, column]",
            lambda image: image.swapaxes(0, 1).reshape(image.shape),
        ),
        (
            "data-layout-differs",
            "feeds planar pixels (RR...GG...BB) as interleaved ones (RGBRGB...); reorder them",
            lambda image: np.moveaxis(image, 2, 0).reshape(image.shape),
        ),
        (
            "data-layout-differs",
            "feeds interleaved pixels (RGBRGB...) as planar ones (RR...GG...BB); reorder them",
            lambda image: np.moveaxis(image.reshape(channels, height, width), 0, 2),
        ),
    ]
    found = [(id, f"the port {summary}", way(image)) for id, summary, way in ways]
    if channels >= 3:
        swapped = image[..., [2, 1, 0, *range(3, channels)]]
        swap = "the port feeds BGR for RGB, or the reverse; swap the first and third channels"
        found += [("data-channels-swapped", swap, swapped)]
        found += [(id, f"{swap}. It also {summary}", way(swapped)) for id, summary, way in ways]
    for id, summary, moved in found:
        order = (moved if axis is None else np.moveaxis(moved, 2, axis)).ravel()
        if (order != own.ravel()).any():
            yield Misreading(id, summary, order)
